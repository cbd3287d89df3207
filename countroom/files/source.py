"""Opens and reads the file that a command was given, or standard input."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO

from verifier.errors import InputError

STDIN = Path("-")
MAX_BYTES = 32 * 2**20
_PIECE = 2**20

Content = bytes | bytearray | mmap


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None


def read_bytes(path: Path, max_bytes: int) -> Content:
    """A large file is mapped, which saves a copy. A pipe has no size, so it is refused when it passes the limit."""
    too_large = InputError(f"{name_of(path)} is larger than the limit of {max_bytes >> 20:,} MiB. Split it.")
    content = bytearray()
    with opened(path) as file:
        size = 0 if path == STDIN else path.stat().st_size
        if size > max_bytes:
            raise too_large
        if size > _PIECE:
            return mmap(file.fileno(), 0, access=ACCESS_READ)
        while piece := file.read(_PIECE):
            content += piece
            if len(content) > max_bytes:
                raise too_large
    return content


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
            yield file
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise InputError(f"Cannot read {name_of(path)}: {error.strerror}.") from None
