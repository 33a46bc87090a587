"""Decompression and decoding of a stream of bytes."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from typing import override

from otnn.errors import OtnnError

_SAMPLE_BYTES = 1_000_000
_GZIP_MAGIC = b"\x1f\x8b"
# Unicode, and the Windows code pages in which Excel saves CSV.
_CANDIDATE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)
MAX_LINE_CHARACTERS = 100_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")


class _PrefixedStream(io.RawIOBase):
    """Bytes that were read from `stream`, followed by the rest of it. A pipe cannot seek back to them."""

    def __init__(self, prefix: bytes, stream: io.BufferedIOBase) -> None:
        self._prefix = io.BytesIO(prefix)
        self._stream = stream

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Buffer) -> int:
        return self._prefix.readinto(buffer) or self._stream.readinto(buffer)


class TextSource:
    """The lines of a stream of bytes, which may be gzip-compressed."""

    def __init__(self, stream: io.BufferedIOBase, name: str, encoding: str | None) -> None:
        self.name = name
        sample = stream.read(_SAMPLE_BYTES)
        is_compressed = sample.startswith(_GZIP_MAGIC)
        if is_compressed:
            stream = gzip.GzipFile(fileobj=io.BufferedReader(_PrefixedStream(sample, stream)))
            with self._translate_errors():
                sample = stream.read(_SAMPLE_BYTES)
        self._encoding = _normalize_encoding(encoding or _detect_encoding(sample, name))
        self.details = (*(["gzip"] if is_compressed else []), f"encoding {self._encoding}")
        self._stream = io.TextIOWrapper(
            io.BufferedReader(_PrefixedStream(sample, stream)),
            encoding="utf-8-sig" if self._encoding == "utf-8" else self._encoding,
            errors="surrogatepass",
            newline="",
        )

    def iterate_lines(self) -> Iterator[str]:
        """Yield the remaining lines. Their length is limited, which bounds memory for a file without line breaks."""
        with self._translate_errors():
            while line := self._stream.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise OtnnError(
                        f"A line of {self.name} exceeds the limit of {MAX_LINE_CHARACTERS:,} characters. "
                        "Use CSV or JSON Lines, with one row on each line."
                    )
                yield line if line.isascii() else _SURROGATE.sub("?", line)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            remedy = "Name its encoding, as in --encoding cp1252, or save it as UTF-8."
            raise OtnnError(f"{self.name} is not valid {self._encoding}. {remedy}") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise OtnnError(f"{self.name} is a truncated or corrupt gzip file. Download or export it again.") from None


def _detect_encoding(sample: bytes, source_name: str) -> str:
    import chardet

    result = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_CANDIDATE_ENCODINGS)
    if not result["encoding"]:
        raise OtnnError(
            f"{source_name} is not text in a known encoding (detected: {result['mime_type']}). Extract an archive, "
            "give a workbook or a Parquet file its usual suffix, or set --encoding."
        )
    return result["encoding"]


def _normalize_encoding(encoding: str) -> str:
    """Return the codec's name. ASCII becomes UTF-8, because the bytes after the sample may not be ASCII."""
    try:
        "".encode(encoding)  # Unlike `codecs.lookup`, this rejects codecs such as base64.
    except (LookupError, UnicodeError):
        raise OtnnError(f"--encoding {encoding!r} is unknown. Use a name such as utf-8, utf-16 or cp1252.") from None
    name = codecs.lookup(encoding).name
    return "utf-8" if name in ("ascii", "utf-8-sig") else name
