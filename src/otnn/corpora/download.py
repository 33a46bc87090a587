"""Fetching a built-in corpus from the package, from its publisher or from a local copy."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from otnn.corpora.catalog import BASE_URL, BUILTIN_CORPORA, BUNDLED_DIRECTORY, DATASETS, DatasetFile, get_dataset_name
from otnn.corpora.local_copy import find_local_files
from otnn.errors import OtnnError, build_unknown_name_error
from otnn.storage.files import write_atomically
from otnn.storage.hashing import hash_file

type DownloadProgress = Callable[[int, int | None], None]

MIRROR_VARIABLE = "OTNN_CORPUS_MIRROR"
MAX_DOWNLOAD_BYTES = 200_000_000
_CONNECT_TIMEOUT_SECONDS = 4
_READ_TIMEOUT_SECONDS = 30


def fetch_dataset(
    name: str, directory: Path, local_path: Path | None = None, progress: DownloadProgress | None = None
) -> None:
    """Create `directory` atomically, with the unmodified files of a built-in corpus.

    Args:
        name: The corpus.
        directory: The output directory.
        local_path: A copy to use instead of a download: its file, its directory, or a directory of corpora.
        progress: Called with the downloaded byte count and the total, or None if that is unknown.

    Raises:
        OtnnError: `name` is unknown, the download fails, or `local_path` is not a copy of the corpus.
    """
    if name not in BUILTIN_CORPORA:
        remedy = "For a file of your own, use `otnn data add NAME FILE`."
        raise build_unknown_name_error("corpus", name, BUILTIN_CORPORA, remedy)
    dataset = DATASETS[get_dataset_name(name)]
    if local_path is None and dataset.is_bundled:
        local_path = BUNDLED_DIRECTORY / dataset.files[0].name
    if local_path is None and not dataset.is_downloadable:
        raise OtnnError(f"{dataset.name} has no download. {dataset.fetch_instructions}")
    with write_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        if local_path is None:
            for file in dataset.files:
                _download_file(dataset.name, file, temporary_directory / file.name, progress)
        else:
            for file, input_path in zip(dataset.files, find_local_files(dataset, local_path), strict=True):
                shutil.copyfile(input_path, temporary_directory / file.name)


def _download_file(dataset_name: str, file: DatasetFile, output_path: Path, progress: DownloadProgress | None) -> None:
    import requests

    base_url = os.environ.get(MIRROR_VARIABLE) or BASE_URL
    url = f"{base_url.rstrip('/')}/{file.url_path}"

    def build_error(cause: str) -> OtnnError:
        remedy = f"Get {url} another way, then run `otnn data fetch {dataset_name} --from PATH`."
        return OtnnError(f"Could not download {dataset_name}: {cause}. {remedy}")

    try:
        with requests.get(url, stream=True, timeout=(_CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS)) as response:
            if not response.ok:
                raise build_error(f"the server returned HTTP {response.status_code}")
            # The length of a compressed response is not the number of decoded bytes.
            content_length = response.headers.get("Content-Length", "")
            has_length = content_length.isdecimal() and "Content-Encoding" not in response.headers
            total_bytes = int(content_length) if has_length else None
            with output_path.open("wb") as output_file:
                for block in response.iter_content(1 << 16):
                    output_file.write(block)
                    if output_file.tell() > MAX_DOWNLOAD_BYTES:
                        raise build_error(f"the file exceeds {MAX_DOWNLOAD_BYTES // 10**6} MB")
                    if progress:
                        progress(output_file.tell(), total_bytes)
    except requests.RequestException as error:
        raise build_error(f"no connection, or it was interrupted ({type(error).__name__})") from None
    if hash_file(output_path) != file.sha256:
        raise build_error("its checksum differs from the published file's")
