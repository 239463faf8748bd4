"""Finding files, and reading them as text."""

import gzip
import hashlib
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import TextIO

from seqlab.console import say, shorten
from seqlab.errors import SeqlabError

MAX_BYTES = 512 << 20
"""The most text that is held in memory."""
MAX_STREAMED_BYTES = 8 << 30
BLOCK = 8192  # characters
TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx"}
NOT_TEXT = {
    ".jpg", ".jpeg", ".png", ".gif", ".webp", ".ico", ".pdf", ".doc", ".docx", ".epub", ".xlsx",
    ".zip", ".mp3", ".mp4", ".wav", ".mid", ".pyc", ".so", ".db",
}  # fmt: skip
RUN_MARKS = ("run.json", "comparison.json")


def suffix(path: Path) -> str:
    """The file's type, whatever its letter case, and whether or not it is compressed."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def find_files(
    paths: Iterable[Path], keep: Iterable[str] = (), most: int = MAX_BYTES
) -> list[Path]:
    """The given files, and those in the given folders but for hidden ones, runs and media."""
    files, unreadable = [], NOT_TEXT.difference(keep)
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        inside = list(_walk(path))
        kept = [file for file in inside if suffix(file) not in unreadable]
        if not kept:
            raise SeqlabError(f"{path} holds no text files.")
        if len(kept) < len(inside):
            say(f"Skipped {len(inside) - len(kept):,} files in {path} that are not text.")
        files += kept
    if sum(file.stat().st_size for file in files) > most:
        raise _too_large("The data", most)
    return files


def _walk(folder: Path) -> Iterator[Path]:
    yield from (folder / entry.name for entry in _visible(folder) if entry.is_file())
    for inner in subfolders(folder):
        yield from _walk(inner)


def subfolders(folder: Path) -> list[Path]:
    """The folders here that hold data: not hidden ones, runs, or the folder that runs go in."""
    inner = (
        folder / entry.name for entry in _visible(folder) if entry.is_dir(follow_symlinks=False)
    )
    return [path for path in inner if not _is_run(path) and not _holds_only_runs(path)]


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith((".", "~$", "__MACOSX"))]
    return sorted(shown, key=lambda entry: entry.name)


def _holds_only_runs(folder: Path) -> bool:
    with os.scandir(folder) as entries:
        return all(entry.is_dir() and _is_run(Path(entry)) for entry in entries)


def _is_run(folder: Path) -> bool:
    marks = (folder / name for name in RUN_MARKS)
    return any(mark.is_file() and b'"seqlab_format"' in mark.read_bytes() for mark in marks)


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unpacked if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except BrokenPipeError:
        raise
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise SeqlabError(f"Cannot read {path}: {reason}.") from error


def read_text(path: Path, encoding: str | None) -> str:
    """The file's text, with no byte-order mark and every line ending in \\n."""
    with opened(path) as file:
        raw = b"".join(_blocks(file, path, MAX_BYTES))
    return decode(raw, encoding, str(path))


def _blocks(file: io.BufferedIOBase, path: Path, most: int) -> Iterator[bytes]:
    size = 0
    while block := file.read(1 << 20):
        if (size := size + len(block)) > most:
            raise _too_large(str(path), most)
        yield block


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


def stream_lines(path: Path | None, encoding: str | None) -> Iterator[str]:
    """The lines of a file or of standard input, read as `read_text` would but in flat memory."""
    for number, line in enumerate(_streamed(path, encoding, lambda file: file.readline())):
        if number == 0:
            show_first_line(path or "Standard input", line, encoding)
        yield line


def text_blocks(path: Path, encoding: str | None, seams: Sequence[str]) -> Iterator[str]:
    """The text of `read_text`, in blocks that are cut just before the best seam that each has."""
    rest = ""
    for text in _streamed(path, encoding, lambda file: file.read(BLOCK)):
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
    path: Path | None, encoding: str | None, read: Callable[[TextIO], str]
) -> Iterator[str]:
    name, line = str(path or "Standard input"), 1
    with opened(path) if path else nullcontext(sys.stdin.buffer) as raw:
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


def line_batches(path: Path | None, encoding: str | None, size: int) -> Iterator[list[str]]:
    """A file's or standard input's lines; one at a time, if someone is typing them."""
    typing = path is None and sys.stdin.isatty()
    return batches(stream_lines(path, encoding), 1 if typing else size)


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


def show_first_line(path: Path | str, text: str, encoding: str | None) -> None:
    """A wrong --encoding often decodes without error, so let the user see what was read."""
    if encoding:
        first = text.lstrip()[:1000].partition("\n")[0]
        say(f"Read {path} as {encoding}. Its first line: {shorten(first)}")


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
        with opened(path) as file:
            for block in _blocks(file, path, MAX_STREAMED_BYTES):
                digest.update(block)
        digest.update(b"\0\xff")
    return digest.hexdigest()


def size_of(files: Iterable[Path]) -> int:
    """About how many bytes of text the files hold. Packed text is taken to be a third the size."""
    return sum(file.stat().st_size * (3 if file.suffix.lower() == ".gz" else 1) for file in files)


def _too_large(name: str, most: int) -> SeqlabError:
    return SeqlabError(f"{name} is over {most >> 20:,} MB, the most that seqlab reads for this.")
