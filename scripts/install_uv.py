"""Install a pinned uv executable at the path given as the only argument.

This script runs before the project's interpreter exists. It supports Python 3.6 and later, and needs neither pip nor
venv. To upgrade uv, copy the wheel paths and SHA-256 digests from https://pypi.org/project/uv/#files.
"""

import hashlib
import io
import platform
import sys
import urllib.request
import zipfile
from pathlib import Path

UV_VERSION = "0.14.1"
TIMEOUT_SECONDS = 180
URL_TEMPLATE = "https://files.pythonhosted.org/packages/{directory}/uv-{version}-py3-none-{tag}.whl"

# Platform: (URL directory, wheel platform tag, SHA-256 digest). These are the Unix platforms with a torch wheel.
WHEELS = {
    "Linux x86_64": (
        "15/9f/dc610a9aea502173be20fa8a5e1f0464f04db589eff638a5f0736ee29c8d",
        "manylinux2014_x86_64.manylinux_2_17_x86_64",
        "95742d9e737d89a0e196341fa93908a31714da6a1f1473dfac493e2ff2860c32",
    ),
    "Linux aarch64": (
        "ba/57/61590b76fe4d4bb3d958d1ca31a1274d0e6aa86b6015fc17b3506febd1dc",
        "manylinux_2_28_aarch64",
        "a0a50e23316773a952bc29f689855e59d068d6f6be43501ada6aa2ddc873be44",
    ),
    "Darwin arm64": (
        "50/72/f66fb4a716e362b96c8b25d49a7eb8277a8d58ade4ec0d5bd647daafefcd",
        "macosx_11_0_arm64",
        "af572daf13d1b8c83e5cb89e44ce5fd59e38df33a7a65945f9714e7b762f2912",
    ),
}
FALLBACK_HINT = "To use your own uv, pass UV=/path/to/uv to make."


def download_wheel(platform_name: str) -> bytes:
    """Return the uv wheel for `platform_name`, after verifying its SHA-256 digest."""
    if platform_name not in WHEELS:
        sys.exit(f"Unsupported platform {platform_name!r}: expected one of {sorted(WHEELS)}. {FALLBACK_HINT}")
    directory, tag, expected_digest = WHEELS[platform_name]
    url = URL_TEMPLATE.format(directory=directory, version=UV_VERSION, tag=tag)
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            wheel = response.read()
    except OSError as error:
        sys.exit(f"Cannot download {url}: {error}. {FALLBACK_HINT}")
    actual_digest = hashlib.sha256(wheel).hexdigest()
    if actual_digest != expected_digest:
        sys.exit(f"SHA-256 mismatch for {url}: expected {expected_digest}, got {actual_digest}.")
    return wheel


def install_uv(executable_path: Path) -> None:
    """Write the uv executable to `executable_path` atomically, so that make never finds a partial file."""
    wheel = download_wheel(f"{platform.system()} {platform.machine()}")
    executable_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = executable_path.with_suffix(".tmp")
    with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
        temporary_path.write_bytes(archive.read(f"uv-{UV_VERSION}.data/scripts/uv"))
    temporary_path.chmod(0o755)
    temporary_path.replace(executable_path)


if __name__ == "__main__":
    install_uv(Path(sys.argv[1]))
