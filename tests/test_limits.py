"""Input past a stated limit is refused before it is parsed, for every task and format."""

import gzip
import json
import os
import threading
from pathlib import Path

import openpyxl
import pytest
from conftest import as_csv, posix_only, prose, read_data, reviews

import seqlab
from seqlab import SeqlabError
from seqlab.data import text
from seqlab.data.sources import ReadContext
from seqlab.data.tables import table
from seqlab.tasks.classify import reading
from seqlab.tasks.generate import data as corpus_reading

ROWS = reviews(3000)
CSV = as_csv(ROWS).encode()
JSONL = "\n".join(json.dumps({"text": a, "label": b}) for a, b in ROWS).encode()
TOO_LARGE = "the most that seqlab reads"


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    for module in (text, reading):
        monkeypatch.setattr(module, "MAX_BYTES", 60_000)
    monkeypatch.setattr(table, "find_header", None)  # nothing may get as far as being parsed


@pytest.mark.parametrize("task", ["classify", "translate", "forecast"])
@pytest.mark.parametrize("name", ["a.tsv", "a.csv.gz", "a.jsonl.gz", "a.xlsx"])
def test_one_table(write, task, name):
    content = JSONL if "jsonl" in name else CSV
    path = write(name, gzip.compress(content) if name.endswith(".gz") else content)
    if name == "a.xlsx":
        book = openpyxl.Workbook()
        for row in ROWS[:1000]:
            book.active.append(row)
        book.save(path)
    assert name == "a.tsv" or path.stat().st_size < 60_000
    with pytest.raises(SeqlabError, match=TOO_LARGE):
        seqlab.train(path, task=task)


@pytest.mark.parametrize(
    ("task", "names", "data"),
    [
        ("classify", ["in/x/1.txt.gz", "in/y/1.txt.gz"], ["in"]),
        ("classify", ["in/1.csv.gz", "in/2.csv.gz"], ["in"]),
        ("translate", ["en.gz", "de.gz"], ["en.gz", "de.gz"]),
    ],
)
def test_several_files_share_the_limit(write, task, names, data):
    for name in names:
        write(name, gzip.compress(CSV[:40_000]))
    with pytest.raises(SeqlabError, match=TOO_LARGE):
        seqlab.train(data, task=task)


@posix_only
def test_a_pipe_is_counted_as_it_is_read():
    os.mkfifo("pipe.csv")
    threading.Thread(target=Path("pipe.csv").write_bytes, args=[CSV[:61_000]], daemon=True).start()
    with pytest.raises(SeqlabError, match=TOO_LARGE):
        text.read_text(Path("pipe.csv"), None)


def test_a_streamed_file_has_a_limit_only_on_its_lines(write, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE", 1000)
    assert sum(map(len, text.line_batches(write("a.txt", CSV), ReadContext(), 100))) == 3001
    with pytest.raises(SeqlabError, match=f"line 2, is over .*{TOO_LARGE}"):
        list(text.line_batches(write("b.txt", "short\n" + "long" * 500), ReadContext(), 100))


def test_a_packed_text_is_judged_by_its_unpacked_size(write, monkeypatch):
    monkeypatch.setattr(corpus_reading, "MAX_IN_MEMORY", 50_000)
    packed = write("book.gz", gzip.compress(prose(4000).encode()))
    assert 3 * packed.stat().st_size < 60_000
    large = read_data("generate", packed, steps=1).large
    assert large.size == len(prose(4000))
