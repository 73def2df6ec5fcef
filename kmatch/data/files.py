"""Opening a user's file, gzipped or not, so that any failure names it."""

import codecs
import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from kmatch.errors import UserError

MAX_CELL_LENGTH = 1_000_000

Record = tuple[int, list[Any]]  # The line on which a row starts, and its cells.


def format_of(path: Path) -> str:
    """The extension that says how to read `path`: `.csv` for `pairs.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, codec, newline="") as text:
            yield text
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None


def wrong_encoding(path: Path, encoding: str) -> UserError:
    return UserError(
        f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding: "
        "for example --encoding=cp1252 or --encoding=utf-16."
    )


def cell_too_long(path: Path, line: int) -> UserError:
    return UserError(
        f"{path}, line {line}: a cell is over the limit of {MAX_CELL_LENGTH:,} characters. "
        "Shorten it, or close the quote that was left open."
    )
