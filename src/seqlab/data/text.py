"""Reading files as text, within the limits on their size."""

import gzip
import hashlib
import io
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from seqlab.console import shorten
from seqlab.data.sources import ReadContext
from seqlab.errors import SeqlabError

MAX_BYTES = 512 << 20
"""The most text that is held in memory."""
MAX_STREAMED_BYTES = 8 << 30
MAX_LINE = 64 << 20  # characters, in a table or in texts to classify or translate
BLOCK = 8192  # characters
WORKBOOKS = {".xlsx", ".xls", ".ods"}
NEVER_PLAIN = {".json", ".parquet", *WORKBOOKS}
"""Tables that make no sense as running text."""
TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", *NEVER_PLAIN}
BINARY = {
    ".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".pages", ".numbers", ".xlsb", ".xlsm",
    ".zip", ".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".feather", ".arrow", ".avro",
    ".orc", ".pkl", ".pickle", ".npy", ".npz", ".h5", ".db", ".sqlite", ".sqlite3", ".sav", ".dta",
    ".rds", ".rdata", ".sas7bdat", ".mat",
}  # fmt: skip
MARKUP = {
    ".xml",
    ".html",
    ".htm",
    ".yaml",
    ".yml",
    ".toml",
    ".arff",
    ".tmx",
    ".xliff",
    ".po",
    ".sql",
}
"""Text to a generator, but no table."""


def suffix(path: Path) -> str:
    """The file's type, whatever its letter case, and whether or not it is compressed."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_format(path: Path, is_table: bool) -> None:
    if (kind := suffix(path)) in BINARY or (is_table and kind in MARKUP):
        raise SeqlabError(
            f"{path} is in a format that seqlab does not read: {kind}. "
            "Save it as .txt, .csv, .xlsx, .json or .parquet."
        )


@contextmanager
def opened(path: Path, limit: int | None) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unpacked if its name ends in .gz. Reading past `limit` is an error."""
    try:
        with gzip.open(path) if _is_packed(path) else path.open("rb") as file:
            yield file if limit is None else io.BufferedReader(_Limited(file, path, limit), 1 << 16)
    except BrokenPipeError:
        raise
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise SeqlabError(f"Cannot read {path}: {reason}.") from error


class _Limited(io.RawIOBase):
    """Counts what is read, since a pipe, a growing file and an archive do not state their size."""

    def __init__(self, file: io.BufferedIOBase, path: Path, limit: int) -> None:
        self.file, self.path, self.limit, self.size = file, path, limit, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.size += (count := self.file.readinto(buffer))
        if self.size > self.limit:
            raise too_large(self.path, self.limit)
        return count


def check_size(files: Sequence[Path], limit: int) -> int:
    """The bytes that the files hold once unpacked. Too many are refused before any is parsed."""
    total = 0
    for path in files:
        if _is_packed(path) and path.is_file():
            total += sum(map(len, _blocks(path, limit)))
        else:
            total += path.stat().st_size
        if total > limit:
            raise too_large(path if len(files) == 1 else "The data", limit)
    return total


def too_large(name: Path | str, limit: int) -> SeqlabError:
    return SeqlabError(f"{name} is over {limit >> 20:,} MB, the most that seqlab reads for this.")


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _blocks(path: Path, limit: int) -> Iterator[bytes]:
    with opened(path, limit) as file:
        while block := file.read(1 << 18):
            yield block


def read_texts(files: Sequence[Path], ctx: ReadContext) -> list[str]:
    """Files that are held in memory together, and so share one limit."""
    check_size(files, MAX_BYTES)
    texts = [read_text(file, ctx.encoding) for file in files]
    if first := next((i for i, text in enumerate(texts, 1) if text.strip()), None):
        show_first_line(files[first - 1], texts[first - 1], ctx)
    return texts


def read_text(path: Path, encoding: str | None) -> str:
    """The file's text, with no byte-order mark and every line ending in \\n."""
    return decode(b"".join(_blocks(path, MAX_BYTES)), encoding, str(path))


def decode(raw: bytes, encoding: str | None, name: str) -> str:
    try:
        text = raw.decode(encoding or "utf-8-sig").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise wrong_encoding(name, encoding, f"line {line}, byte {error.start}") from None
    if (null := text.find("\0")) >= 0:  # valid UTF-8, but what UTF-16 or a binary file looks like
        line = text.count("\n", 0, null) + 1
        raise wrong_encoding(name, encoding, f"a NUL character on line {line}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def stream_lines(path: Path | None, ctx: ReadContext, limit: int | None) -> Iterator[str]:
    """The lines of a file or of standard input, read as `read_text` would but in flat memory."""
    name = path or "Standard input"
    if path:
        check_format(path, is_table=False)
    for number, line in enumerate(_streamed(path, ctx.encoding, limit, _line), 1):
        if number == 1:
            show_first_line(name, line, ctx)
        if len(line) >= MAX_LINE:
            raise too_large(f"{name}, line {number},", MAX_LINE)
        yield line


def _line(file: TextIO) -> str:
    return file.readline(MAX_LINE + 1)


def text_blocks(path: Path, encoding: str | None, seams: Sequence[str]) -> Iterator[str]:
    """The text of `read_text`, in blocks that are cut just before the best seam that each has."""
    rest = ""
    for text in _streamed(path, encoding, MAX_STREAMED_BYTES, lambda file: file.read(BLOCK)):
        if len(rest) >= BLOCK // 2:
            # Only a very long line is worth cutting at a lesser seam.
            usable = seams if len(rest) > 4 * BLOCK else seams[:1]
            cut = next((at for seam in usable if (at := rest.rfind(seam)) > 0), 0)
            if cut or len(rest) > 5 * BLOCK:
                yield rest[: cut or None]
                rest = rest[cut:] if cut else ""
        rest += text
    if rest:
        yield rest


def _streamed(
    path: Path | None, encoding: str | None, limit: int | None, read: Callable[[TextIO], str]
) -> Iterator[str]:
    name, line = str(path or "Standard input"), 1
    with opened(path, limit) if path else nullcontext(sys.stdin.buffer) as raw:
        file = io.TextIOWrapper(raw, encoding or "utf-8-sig")  # type: ignore[type-var]
        try:
            text = read(file).removeprefix("\ufeff")
            while text:
                if "\0" in text:
                    line += text.count("\n", 0, text.index("\0"))
                    raise wrong_encoding(name, encoding, f"a NUL character on line {line}")
                line += text.count("\n")
                yield text
                text = read(file)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            raise wrong_encoding(name, encoding, f"line {line}") from None


def line_batches(path: Path | None, ctx: ReadContext, size: int) -> Iterator[list[str]]:
    """A file's or standard input's lines; one at a time, if someone is typing them."""
    typing = path is None and sys.stdin.isatty()
    return batches(stream_lines(path, ctx, None), 1 if typing else size)


def batches(texts: Iterable[str], size: int) -> Iterator[list[str]]:
    """Lists of `size` texts, without their line ends or the spaces around them."""
    stripped = map(str.strip, texts)
    while batch := list(islice(stripped, size)):
        yield batch


def wrong_encoding(name: str, encoding: str | None, place: str) -> SeqlabError:
    return SeqlabError(
        f"{name} is not {encoding or 'UTF-8'} text ({place}). Name its encoding with --encoding: "
        "try gb18030 for Chinese, cp1252 for Western European, or utf-16."
    )


def show_first_line(path: Path | str, text: str, ctx: ReadContext) -> None:
    """A wrong --encoding often decodes without error, so let the user see what was read."""
    if ctx.encoding:
        first = text.lstrip()[:1000].partition("\n")[0]
        ctx.note(f"Read {path} as {ctx.encoding}. Its first line: {shorten(first)}")


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this takes U+0085 and U+2028 for text, as editors and `wc` do."""
    return text.removesuffix("\n").split("\n") if text else []


def fingerprint(*parts: Iterable[str]) -> str:
    """A hash that tells whether the data has changed."""
    digest = hashlib.sha256()
    for part in parts:
        for i, text in enumerate(part):
            digest.update(b"\0" * bool(i) + text.encode())
        digest.update(b"\xff")
    return digest.hexdigest()


def digest_of(files: Iterable[Path]) -> str:
    """The same for files, which are read in flat memory."""
    digest = hashlib.sha256()
    for path in files:
        for block in _blocks(path, MAX_STREAMED_BYTES):
            digest.update(block)
        digest.update(b"\0\xff")
    return digest.hexdigest()


def folded(name: str) -> str:
    """A name less the slips of typing it: letter case, full-width letters and a final stop."""
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".。") or name
