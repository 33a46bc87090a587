"""The worker's side of the Dask executor, and the archives that carry cache entries to and from it."""

import io
import tarfile
import threading
import traceback
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker

from otnn.errors import OtnnError
from otnn.process import tune_allocator
from otnn.runs.jobs import Job
from otnn.storage.cache import ArtifactCache
from otnn.storage.source_hash import hash_source
from otnn.training.context import ExecutionContext

_JOB_LOCK = threading.Lock()  # Jobs in one process would share torch's random state.
_RESIDENT_ENCODER: dict[object, Any] = {}


@dataclass(frozen=True, repr=False)
class JobRequest:
    job: Job
    context: ExecutionContext
    shares_cache: bool
    """Whether the worker can read the client's cache and encoder directories."""
    source_hash: str


@dataclass(repr=False)
class CacheUploadPlugin(WorkerPlugin):
    """Puts one entry in a worker's cache. As a plugin, it also reaches workers that join or restart later."""

    kind: str
    key: str
    archive: bytes

    def setup(self, worker: Any) -> None:
        _get_worker_cache(worker).get_or_build(self.kind, self.key, partial(unpack_archive, self.archive))
        self.archive = b""


def handle_request(request: JobRequest) -> Any:
    """Run a job. An error is returned and not raised, because Dask would log it with the study storage's URL."""
    context = replace(request.context, resident_encoder=_RESIDENT_ENCODER)
    try:
        if hash_source(".") != request.source_hash:
            raise OtnnError("A worker has other otnn code than this machine. Install the same version on both.")
        tune_allocator()
        if not request.shares_cache:
            cache = _get_worker_cache(get_worker())
            encoders = {
                name: replace(snapshot, directory=cache.get_path("encoders", snapshot.revision))
                for name, snapshot in request.job.spec.encoders.items()
            }
            context = replace(context, cache=cache, encoders=encoders)
        with _JOB_LOCK:
            result = request.job.try_run(context)
        return pack_directory(result) if isinstance(result, Path) and not request.shares_cache else result
    except (OtnnError, OSError) as error:
        return error
    except Exception:
        return RuntimeError(f"A worker failed:\n{traceback.format_exc()}")


def pack_directory(directory: Path) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        tar.add(directory, arcname=".")
    return archive.getvalue()


def unpack_archive(archive: bytes, directory: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(directory, filter="data")


def _get_worker_cache(worker: Any) -> ArtifactCache:
    """It lies beside the worker's own directory, which Dask empties on restart."""
    return ArtifactCache(Path(worker.local_directory).parent / "otnn-cache")
