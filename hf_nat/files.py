"""Read lines of text, and replace files only when they are whole."""

import codecs
import contextlib
import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

PARTIAL_PREFIX = ".partial-"
MAX_CHARACTERS = 1_000_000  # In one text to translate, and in one line of any file
BLOCK_BYTES = 1 << 16
_UNDECODABLE = "\udcff"  # Stands in for bad bytes until their line is known. No text has a lone surrogate.
codecs.register_error(__name__, lambda error: (_UNDECODABLE, cast(UnicodeDecodeError, error).end))


@contextlib.contextmanager
def open_bytes(path: Path, mode: str = "rb") -> Iterator[BinaryIO]:
    """Open a file, gzipped or not."""
    try:
        with gzip.open(path, mode) if path.suffix.lower() == ".gz" else path.open(mode) as file:
            yield cast(BinaryIO, file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged, or not gzipped as its name says: {error}") from error


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16, cp1252 or another of Python's.") from None


def line_blocks(file: BinaryIO, name: object, encoding: str = "utf-8") -> Iterator[list[str]]:
    """As many whole lines as have arrived, without their line feeds or byte-order marks. Only a line feed ends one."""
    check_encoding(encoding)
    decoder, count, pending = codecs.getincrementaldecoder(encoding)(__name__), 0, ""
    while True:
        block = cast(io.BufferedIOBase, file).read1(BLOCK_BYTES)
        try:
            *lines, pending = (text := pending + decoder.decode(block, final=not block)).split("\n")
        except UnicodeError as error:  # UTF-16 with no byte-order mark
            raise ValueError(f"{name} is not {encoding}: {error}.") from None
        for number, line in enumerate([*lines, pending], count + 1) if _is_suspect(text) else ():
            if _UNDECODABLE in line:
                advice = "Save it as UTF-8, or name its encoding with `--encoding`."
                raise ValueError(f"{name}, line {number}, is not {encoding.upper()}. {advice}")
            if len(line.removesuffix("\r")) > MAX_CHARACTERS:
                raise ValueError(f"{name}, line {number}, is over the limit of {MAX_CHARACTERS:,} characters.")
        if lines := lines if block or not pending else [*lines, pending]:
            yield [line.removeprefix("\ufeff") for line in lines]
        if not block:
            return
        count += len(lines)


def _is_suspect(text: str) -> bool:
    return _UNDECODABLE in text or len(text) > MAX_CHARACTERS


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Each ends in a line feed."""
    with open_bytes(path) as file:
        for lines in line_blocks(file, path, encoding):
            yield from (f"{line}\n" for line in lines)


@contextlib.contextmanager
def replaced_when_whole(path: Path) -> Iterator[Path]:
    """Give a scratch path at which to write a file or a folder, and move that to `path` if all goes well."""
    path = path.resolve()  # Write through a link rather than over it.
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        yield partial
        # Or a power cut could leave the new name on data that never reached the disk.
        for file in filter(Path.is_file, [partial, *partial.rglob("*")]):
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if path.is_file():
            shutil.copymode(path, partial)
        partial.replace(path)


@contextlib.contextmanager
def opened_for_replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file, gzipped or not, that takes the place of `path` only if all goes well."""
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced, and a folder fails at once.
        with path.open("wb") as file:
            yield file
    else:
        with replaced_when_whole(path) as partial, open_bytes(partial, "wb") as file:
            yield file
