"""Reads what people save: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""

import codecs
import io
import re
from collections.abc import Iterator

_CHUNK_BYTES = 1 << 18
_SAMPLE_BYTES = 4096
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")
_NOT_TEXT = re.compile("[\0-\x06\x0e-\x1a\x1c-\x1f\ufffd]")


class BadTextError(Exception):
    """Its message completes a sentence that begins with the file's name."""


class EmptyError(BadTextError):
    pass


def read_chunks(file: io.BufferedIOBase) -> Iterator[str]:
    """The text, in pieces of bounded size. Bytes that do not decode are replaced."""
    data = file.read(_SAMPLE_BYTES)
    if not data:
        raise EmptyError("is empty")
    if data.startswith(_PACKED):
        raise BadTextError("is compressed; unpack it first")
    decoder = codecs.getincrementaldecoder(_encoding(data))("replace")
    text = decoder.decode(data)
    # A log that was rotated in place begins with NULs, and one in a legacy encoding has a few
    # bytes that do not decode.
    sample = text.lstrip("\0") if len(data) == _SAMPLE_BYTES else text
    if data.startswith(b"\x7fELF") or len(_NOT_TEXT.findall(sample)) > 0.3 * len(sample):
        raise BadTextError("is binary, not text")
    yield text
    while data := file.read(_CHUNK_BYTES):
        yield decoder.decode(data)
    yield decoder.decode(b"", final=True)


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = (head[start::2].count(0) / max(1, len(head) // 2) for start in (0, 1))
    if abs(even - odd) > 0.6:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"
