"""Reading, tokenizing and splitting text."""

import gzip
import hashlib
import http.server
import textwrap
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import names, prose
from hypothesis import given
from hypothesis import strategies as st

from seqlab import SeqlabError
from seqlab.config import Settings
from seqlab.data import datasets, text
from seqlab.data.batches import Passes, Rows
from seqlab.data.feed import Feed
from seqlab.data.split import hold_out, twin_ids
from seqlab.data.tokenizer import BOUNDARY, BOUNDARY_NAME, Tokenizer
from seqlab.tasks.generate.layout import is_list
from seqlab.tasks.generate.reading import read_corpus

CHINESE = "春天来了，小河里的冰化了。孩子们跑到田野上，放起了风筝。\n"
TOKENIZERS = {kind: Tokenizer.train(kind, [prose(), CHINESE * 3], 400) for kind in ("bpe", "char")}


def corpus(*paths, **options):
    return read_corpus([str(path) for path in paths], Settings(**options))


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(st.text() | st.sampled_from(["<s>", BOUNDARY_NAME, "<0x41>", "你好🙂", " a \n\n"]))
def test_any_string_round_trips_through_a_saved_tokenizer(kind, string):
    tokenizer = Tokenizer.from_json(TOKENIZERS[kind].to_json())
    ids = tokenizer.encode(string)
    assert tokenizer.decode(ids) == string
    assert BOUNDARY not in ids
    assert tokenizer.lengths[ids].sum() == len(string)


def test_long_texts_encode_as_they_would_whole():
    tokenizer, long = TOKENIZERS["bpe"], prose(1500)
    assert tokenizer.encode(long).tolist() == tokenizer.inner.encode(long).ids


def test_words_count_line_ends_and_keep_a_closed_vocabulary():
    tokenizer = Tokenizer.train("word", [" a b <unk> \n c a \n"], 100)
    ids = tokenizer.encode(" a c \n zebra <unk> \n")
    assert tokenizer.decode(ids) == "a c\n<unk> <unk>\n"


@given(st.integers(0, 999), st.floats(0.1, 1))
def test_split_tokens_spell_the_same_text(seed, chance):
    tokenizer, texts = TOKENIZERS["bpe"], ["The miller found a lantern.", "at dawn"]
    rows, _ = Rows.of(tokenizer.encode_all(texts)), torch.manual_seed(seed)
    feed, batch = Feed(rows.tokens, tokenizer, torch.device("cpu")), rows.padded()
    split = feed.batch(rows, batch.shape[1] + 2, chance).numpy()
    assert [tokenizer.decode(row[row >= 0]) for row in split] == texts
    assert chance < 1 or (split >= 0).sum() > (batch >= 0).sum()


@given(st.lists(st.integers(1, 99), min_size=1), st.integers(1, 9))
def test_a_pass_has_each_row_once(lengths, batch):
    passes = Passes.by_length(np.array(lengths), batch, seed=0)
    batches = [passes[step] for step in range(passes.steps, 2 * passes.steps)]
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("bom.txt", lambda t: t.encode("utf-8-sig")),
        ("crlf.txt", lambda t: t.replace("\n", "\r\n").encode()),
        ("cr.txt", lambda t: t.replace("\n", "\r").encode()),
        ("packed.TXT.GZ", lambda t: gzip.compress(t.encode())),
    ],
)
def test_other_ways_of_saving_give_the_clean_text(write, name, saved):
    assert text.read_text(write(name, saved(CHINESE * 2)), None) == CHINESE * 2


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        ("gb18030", CHINESE),
        ("cp1252", "café noir\n"),
        ("utf-16", CHINESE),
        ("utf-16-le", "plain\n"),
    ],
)
def test_another_encoding_is_named_and_then_works(write, capsys, encoding, line):
    path = write("saved.txt", (line * 20).encode(encoding))
    with pytest.raises(
        SeqlabError, match=r"saved\.txt.*line 1.*--encoding.*gb18030.*cp1252.*utf-16"
    ):
        corpus(path)
    assert corpus(path, encoding=encoding).training[0].startswith(line)
    assert line.strip() in capsys.readouterr().err


def test_a_broken_archive_and_an_oversized_one_are_refused(write, monkeypatch):
    packed = gzip.compress(prose().encode())
    with pytest.raises(SeqlabError, match=r"Cannot read .*cut\.gz"):
        corpus(write("cut.gz", packed[:200]))
    monkeypatch.setattr(text, "MAX_BYTES", len(packed) + 1)
    with pytest.raises(SeqlabError, match="the most that seqlab reads"):
        corpus(write("whole.gz", packed))


def test_a_folder_gives_its_text_files_and_all_are_held_out_from(write):
    write("in/a.txt", prose(100, seed=1))
    write("in/deep/b.txt", "".join(f"第{i}天，" + CHINESE for i in range(50)))
    write("in/.hidden", "secret")
    write("in/cover.JPG", b"\xff\xd8")
    write("in/runs/x/run.json", '{"seqlab_format": 1}')
    first, second = corpus("in", lines=False).held_out
    assert first.isascii() and "风筝" in second


LISTS = {
    "names": "\n".join(names()),
    "double spaced": "\n\n".join(names()),
    "with a few empty rows": "\n".join(n + "\n" * (i % 9 == 0) for i, n in enumerate(names())),
    "sentences": prose().replace("\n\n", " ").replace(". ", ".\n"),
    "titles": "\n".join(" ".join(names(i % 7 + 2, seed=i)).title() for i in range(200)),
    "poems": "".join(
        f"白日依山{chr(0x4E00 + i)}，黄河入海流。欲穷千里目，更上一层楼。\n" for i in range(99)
    ),
    "codes": "\n".join(hashlib.sha1(bytes([i])).hexdigest() for i in range(200)),
}
RUNNING_TEXT = {
    "paragraphs": prose(),
    "wrapped": textwrap.fill(prose(), 72),
    "wrapped narrowly": textwrap.fill(prose(), 30),
    "wrapped Chinese": "\n".join(textwrap.wrap(CHINESE.strip() * 90, 33)),
    "drama": "".join(f"{n.upper()}:\nI go, my lord,\nand soon return.\n\n" for n in names(50)),
    "code": Path(textwrap.__file__).read_text("utf-8"),
}


@pytest.mark.parametrize("kind", LISTS | RUNNING_TEXT)
def test_lists_are_told_from_running_text(kind):
    assert is_list((LISTS | RUNNING_TEXT)[kind]) == (kind in LISTS)


def test_records_are_kept_whole(write):
    tunes = [f"X:{i}\nK:G\n abc|d{name}" for i, name in enumerate(names(30))]
    split = corpus(write("tunes.abc", "\n \n\n".join(tunes)), records=True)
    assert sorted(split.training + split.held_out) == sorted(tunes)


@given(st.lists(st.text("abAB .!", min_size=1, max_size=4), min_size=1, max_size=60))
def test_twins_stay_on_one_side(texts):
    letters = np.array(["".join(filter(str.isalpha, t.lower())) for t in texts])
    mask = hold_out(twin_ids(texts), 0.3)
    assert set(letters[mask]) & set(letters[~mask]) <= {""}
    assert not mask.all()


def test_prose_that_repeats_itself_is_not_scored_on_the_repeats(write):
    repeated = prose(20, seed=5)
    split = corpus(write("book.txt", repeated + prose() + repeated))
    assert repeated.split("\n")[0] in split.training[0]
    assert repeated.split("\n")[0] not in split.held_out[0]


def test_overlap_with_val_is_reported(write):
    val = write("val.txt", "\n".join([names()[0].upper() + "!", "Zzz"]))
    assert "1 of 2" in corpus(write("names.txt", "\n".join(names())), val=val).notes[0]


def test_the_python_reference_has_no_repeated_paragraph():
    paragraphs = [" ".join(p.split()) for p in datasets.python_reference().split("\n\n")]
    assert len(set(paragraphs)) == len(paragraphs) > 1000


@pytest.fixture
def published(write, monkeypatch, tmp_path):
    """A data set named `toy`, served from this machine."""
    path = write("site/toy/toy.txt", "some text")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=path.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        parts = {"train": {"toy.txt": hashlib.sha256(b"some text").hexdigest()}}
        toy = datasets.Dataset("generate", "toy", f"http://127.0.0.1:{server.server_port}/", parts)
        monkeypatch.setitem(datasets.DATASETS, "toy", toy)
        monkeypatch.delenv("SEQLAB_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path
        server.shutdown()


def test_a_download_is_kept_only_if_its_checksum_is_right(published, tmp_path):
    published.write_text("<html>not found</html>")
    with pytest.raises(SeqlabError, match="checksum"):
        datasets.locate(["toy"])
    assert not any((tmp_path / ".cache/toy").iterdir())
    published.write_text("some text")
    assert datasets.locate(["toy"])[0].read_text() == "some text"


def test_a_local_copy_is_used_and_checked(published, monkeypatch):
    monkeypatch.setenv("SEQLAB_DATA", str(published.parent.parent))
    assert datasets.locate(["toy"]) == [published]
    published.write_text("edited")
    with pytest.raises(SeqlabError, match="not the published file"):
        datasets.locate(["toy"])


def test_bpe_samples_both_sides_of_alternating_texts(monkeypatch):
    monkeypatch.setattr("seqlab.data.tokenizer.BPE_SAMPLE", 1500)
    tokenizer = Tokenizer.train("bpe", ["hello", "servus"] * 200, 400)
    assert len(tokenizer.encode("hello")) == len(tokenizer.encode("servus")) == 1
