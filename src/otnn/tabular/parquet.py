"""The streaming Parquet reader."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from otnn.errors import OtnnError
from otnn.tabular.content import Row, TableContent

_BATCH_BYTES = 4_000_000
_MAX_BATCH_ROW_COUNT = 2_000


def read_parquet(path: Path, exit_stack: ExitStack) -> TableContent:
    """Read `path` in batches. `exit_stack` closes the file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    error_message = f"{path} cannot be read as Parquet. Export it again."
    try:
        file = exit_stack.enter_context(pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False))
    except (pa.ArrowException, OSError):
        raise OtnnError(error_message) from None

    def iterate_rows() -> Iterator[Row]:
        try:
            for batch in file.iter_batches(batch_size=_choose_batch_size(file.metadata), use_threads=False):
                column_values = [column.to_pylist() for column in batch.columns]
                yield from map(list, zip(*column_values, strict=True))
        except (pa.ArrowException, OSError, UnicodeDecodeError):
            raise OtnnError(error_message) from None

    return TableContent(file.schema_arrow.names, iterate_rows(), ("Parquet",))


def _choose_batch_size(metadata: Any) -> int:
    byte_count = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    return min(_BATCH_BYTES * metadata.num_rows // (byte_count + 1) + 1, _MAX_BATCH_ROW_COUNT)
