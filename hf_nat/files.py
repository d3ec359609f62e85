"""Read lines of text, and replace files only when they are whole."""

import contextlib
import gzip
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

PARTIAL_PREFIX = ".partial-"


@contextlib.contextmanager
def open_bytes(path: Path, mode: str = "rb") -> Iterator[BinaryIO]:
    """Open a file, gzipped or not."""
    try:
        with gzip.open(path, mode) if path.suffix.lower() == ".gz" else path.open(mode) as file:
            yield cast(BinaryIO, file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged, or not gzipped as its name says: {error}") from error


def decode_line(line: bytes | bytearray, name: object, number: int) -> str:
    """UTF-8, with any byte-order mark dropped."""
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{name}, line {number}, is not UTF-8 ({error.reason}). Save it as UTF-8.") from None


def read_lines(path: Path) -> Iterator[str]:
    """Lines with their endings. Only a line feed ends one."""
    with open_bytes(path) as file:
        for number, line in enumerate(file, 1):
            yield decode_line(line, path, number)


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
