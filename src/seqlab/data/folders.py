"""Which files in a folder are data."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from seqlab.data.sources import ReadContext
from seqlab.data.text import BINARY, NEVER_PLAIN, check_format, suffix
from seqlab.errors import SeqlabError

NOT_TEXT = {
    ".jpg", ".jpeg", ".png", ".gif", ".webp", ".ico", ".mp3", ".mp4", ".wav", ".mid", ".pyc", ".so",
    ".lnk", *BINARY, *NEVER_PLAIN - {".json"},
}  # fmt: skip
HIDDEN = re.compile(
    r"(?is)\..*|~\$.*|.*[:\uf03a]Zone\.Identifier|desktop\.ini|(eh)?thumbs\.db|\$RECYCLE\.BIN"
    r"|System Volume Information|__MACOSX|Icon\r|@eaDir"
)
"""What the systems leave in folders, and their file managers do not show."""
RUN_MARKS = ("run.json", "comparison.json")


def find_files(paths: Iterable[Path], ctx: ReadContext, keep: Iterable[str] = ()) -> list[Path]:
    """The given files, and those in the given folders but for hidden ones, runs and media."""
    files, unreadable = [], NOT_TEXT.difference(keep)
    for path in paths:
        if not path.is_dir():
            check_format(path, is_table=False)
            files.append(path)
            continue
        inside = list(_walk(path, {path.resolve()}))
        kept = [file for file in inside if suffix(file) not in unreadable]
        if not kept:
            raise SeqlabError(f"{path} holds no text files.")
        if len(kept) < len(inside):
            ctx.note(f"Skipped {len(inside) - len(kept):,} files in {path} that are not text.")
        files += kept
    return files


def class_names(files: Sequence[Path]) -> list[str]:
    """`French.txt` is French; but of `reviews.pos` and `reviews.neg`, the endings tell."""
    bare = [Path(re.sub(r"(?i)\.gz$", "", file.name)) for file in files]
    by_ending = len({file.suffix for file in bare}) > 1 and len({file.stem for file in bare}) == 1
    return [(file.suffix[1:] if by_ending else file.stem).strip() for file in bare]


def subfolders(folder: Path) -> list[Path]:
    """The folders here that hold data, linked ones too: not hidden ones, runs, the folder that
    runs go in, or a link back up to where it lies."""
    above = {Path(os.path.abspath(folder)), folder.resolve()}  # noqa: PTH100 (it drops `..`)
    above = {place.resolve() for start in above for place in (start, *start.parents)}
    inner = (folder / entry.name for entry in _visible(folder) if entry.is_dir())
    return [
        path
        for path in inner
        if path.resolve() not in above and not _is_run(path) and not _holds_only_runs(path)
    ]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    yield from (folder / entry.name for entry in _visible(folder) if entry.is_file())
    for inner in subfolders(folder):
        if (real := inner.resolve()) not in seen:  # links can lead to one folder twice
            seen.add(real)
            yield from _walk(inner, seen)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not HIDDEN.fullmatch(entry.name)]
    for entry in shown:
        if entry.is_symlink() and not Path(entry).exists():
            raise SeqlabError(f"{entry.path} is a link to something that is not there.")
    return sorted(shown, key=lambda entry: entry.name)


def _holds_only_runs(folder: Path) -> bool:
    return all(entry.is_dir() and _is_run(Path(entry)) for entry in _visible(folder))


def _is_run(folder: Path) -> bool:
    marks = (folder / name for name in RUN_MARKS)
    return any(mark.is_file() and b'"seqlab_format"' in mark.read_bytes() for mark in marks)
