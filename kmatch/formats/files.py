"""Opens a user's file, gzipped or not, within the size limits. Any failure names the file."""

import codecs
import contextlib
import dataclasses
import functools
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from kmatch.errors import UserError

MAX_CELL_LENGTH = 1_000_000
MAX_LINE_LENGTH = 16_000_000
MAX_COLUMNS = 16_384
# Real tables compress 5 to 30 times, and few of their cells are empty. A table may exceed this
# ratio only while it is small.
_MAX_GROWTH = 100
_SMALL_BYTES, _SMALL_CELLS = 64_000_000, 10_000_000
_CHUNK_BYTES = 1 << 16

Record = tuple[int, list[Any]]  # The line on which a row starts, and its cells.


@dataclasses.dataclass(frozen=True)
class Origin:
    """Names the source of a table's rows in messages.

    Pairs that a Python caller holds are saved to a scratch file. Messages about them name the
    caller's `argument` and a row, since that file would mean nothing to the caller.
    """

    path: Path
    argument: str | None = None

    def __str__(self) -> str:
        return f"`{self.argument}`" if self.argument else str(self.path)

    def at(self, line: int) -> str:
        """Returns the opening of a message about one row, such as "pairs.csv, line 3"."""
        return f"{self}, {'row' if self.argument else 'line'} {line}"


def format_of(path: Path) -> str:
    """Returns the extension that says how to read `path`, such as `.csv` for `pairs.CSV.gz`."""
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


def read_chunks(path: Path, encoding: str) -> Iterator[str]:
    """Yields the file's text piece by piece. A byte-order mark overrides `encoding`."""
    import webencodings  # Training on an ingested run reads no text file, and does not need it.

    fallback = webencodings.Encoding(encoding, codecs.lookup(encoding))
    with open_bytes(path) as file:
        chunks = iter(functools.partial(file.read, _CHUNK_BYTES), b"")
        try:
            if fallback.codec_info.name.startswith("utf-32"):  # The web has no such encoding.
                yield from codecs.iterdecode(chunks, encoding)
            else:
                yield from webencodings.iter_decode(chunks, fallback, errors="strict")[0]
        except UnicodeError:
            raise wrong_encoding(path, encoding) from None


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yields each line with its ending. A line over the limit is refused before it is all read."""
    count, unfinished = 0, ""
    for chunk in read_chunks(path, encoding):
        if len(unfinished) > MAX_LINE_LENGTH:
            raise UserError(
                f"{path}, line {count + 1}: the line is over the limit of {MAX_LINE_LENGTH:,} "
                f"characters. Give each row a line, and each cell at most {MAX_CELL_LENGTH:,}."
            )
        unfinished += chunk
        if "\n" in chunk or "\r" in chunk:
            # The last line waits for the next chunk, which may hold the "\n" of its "\r\n".
            *lines, unfinished = io.StringIO(unfinished, newline="")
            count += len(lines)
            yield from lines
    yield from io.StringIO(unfinished, newline="")


def require_unpacked_size(path: Path, size: int) -> None:
    """Refuses a compressed file that would fill memory. `size` is what it unpacks to."""
    if size > _SMALL_BYTES and size > _MAX_GROWTH * path.stat().st_size:
        raise UserError(
            f"{path} unpacks to over {_MAX_GROWTH} times its size, which is the limit for a file "
            f"that is loaded whole. Shorten any cell of over {MAX_CELL_LENGTH:,} characters, or "
            "save the table as CSV or JSON Lines."
        )


def require_filled(origin: Origin, rows: int, columns: int, filled_cells: int) -> None:
    """Refuses scattered cells that would make a huge table of blanks."""
    if rows * columns > max(_SMALL_CELLS, _MAX_GROWTH * filled_cells):
        raise UserError(
            f"{origin} spreads {filled_cells:,} values over {rows:,} rows and {columns:,} columns, "
            f"which is over the limit of {_MAX_GROWTH} cells a value. Keep only the table."
        )


def wrong_encoding(path: Path, encoding: str) -> UserError:
    return UserError(
        f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding: "
        "for example `encoding=cp1252` or `encoding=utf-16-le`."
    )
