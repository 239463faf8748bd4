"""Reading, tokenizing and splitting text."""

import gzip
import hashlib
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import names, posix_only, prose, read_data
from hypothesis import given
from hypothesis import strategies as st

from seqlab import SeqlabError
from seqlab.data import datasets, text
from seqlab.data.batcher import Batcher
from seqlab.data.batches import EpochSampler, Rows
from seqlab.data.folders import find_files
from seqlab.data.sources import ReadContext
from seqlab.data.split import dedup_ids, dedup_keys, hold_out, keys_among
from seqlab.data.tokenizer import EOS_ID, EOS_TOKEN, Tokenizer
from seqlab.tasks.classify.reading import Reader
from seqlab.tasks.generate.layout import is_list

CHINESE = "春天来了，小河里的冰化了。孩子们跑到田野上，放起了风筝。\n"
TOKENIZERS = {kind: Tokenizer.train(kind, [prose(), CHINESE * 3], 400) for kind in ("bpe", "char")}


def corpus(*paths, **options):
    return read_data("generate", *paths, **options)


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(st.text() | st.sampled_from(["<s>", EOS_TOKEN, "<0x41>", "你好🙂", " a \n\n"]))
def test_any_string_round_trips_through_a_saved_tokenizer(kind, string):
    tokenizer = Tokenizer.from_json(TOKENIZERS[kind].to_json())
    ids = tokenizer.encode(string)
    assert tokenizer.decode(ids) == string
    assert EOS_ID not in ids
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
    batcher, batch = Batcher(rows.tokens, tokenizer, torch.device("cpu")), rows.padded()
    split = batcher.batch(rows, batch.shape[1] + 2, chance).numpy()
    assert [tokenizer.decode(row[row >= 0]) for row in split] == texts
    assert chance < 1 or (split >= 0).sum() > (batch >= 0).sum()


@given(st.lists(st.integers(1, 99), min_size=1), st.integers(1, 9))
def test_a_pass_has_each_row_once(lengths, batch):
    passes = EpochSampler.by_length(np.array(lengths), batch, seed=0)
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
    assert corpus(path, encoding=encoding).train[0].startswith(line)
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
    first, second = corpus("in", lines=False).val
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
    assert sorted(split.train + split.val) == sorted(tunes)


@given(st.lists(st.text("abAB .!", min_size=1, max_size=4), min_size=1, max_size=60))
def test_twins_stay_on_one_side(texts):
    letters = np.array(["".join(filter(str.isalpha, t.lower())) for t in texts])
    mask = hold_out(dedup_ids(texts), 0.3)
    assert set(letters[mask]) & set(letters[~mask]) <= {""}
    assert not mask.all()


def test_prose_that_repeats_itself_is_not_scored_on_the_repeats(write):
    repeated = prose(20, seed=5)
    split = corpus(write("book.txt", repeated + prose() + repeated))
    assert repeated.split("\n")[0] in split.train[0]
    assert repeated.split("\n")[0] not in split.val[0]


def test_overlap_with_val_is_reported(write):
    val = write("val.txt", "\n".join([names()[0].upper() + "!", "Zzz"]))
    assert "1 of 2" in corpus(write("names.txt", "\n".join(names())), val=val).notes[0]


def test_the_python_reference_has_no_repeated_paragraph():
    paragraphs = [" ".join(p.split()) for p in datasets.python_reference().split("\n\n")]
    assert len(set(paragraphs)) == len(paragraphs) > 1000


DISTINCT = [
    ["काल", "कील", "कुल", "कल"], ["ข้าว", "ขาว", "ข่าว"], ["-5", "5", ".5", "+5", "$5", "5%"],
    ["12+3", "1+23", "12-3", "12.3", "123", "1 23", "12:3"], ["(1+2)*3", "1+2*3"],
    ["C", "C++", "C#"], ["a<b", "a>b"], ["well 🙂", "well 🙁"],
]  # fmt: skip
ALIKE = [
    ["It costs 1,000.", "it  costs 1 , 000", "IT COSTS 1,000!"], ["“Café”", "cafe\u0301"],
    ["你好，世界。", "你好 世界"], ["काल।", "काल"], ["−5", "-5"], ["don't", "don’t", "do n't"],
    ["A long review. " * 20 + "7/10", "a long review " * 20 + "-7/10"],
]  # fmt: skip


def test_twins_differ_only_in_case_spacing_or_punctuation():
    assert all(len(set(dedup_ids(texts))) == len(texts) for texts in DISTINCT)
    assert all(len(set(dedup_ids(texts))) == 1 for texts in ALIKE)


@given(st.lists(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))))
def test_a_texts_key_does_not_depend_on_its_neighbours(texts):
    assert dedup_ids(texts) == [dedup_ids([text])[0] for text in texts]


def test_what_systems_leave_in_a_folder_is_skipped(write):
    write("in/a.txt", prose())
    for name in ("desktop.ini", "Thumbs.db", "$RECYCLE.BIN/old.txt", "deep/Desktop.INI"):
        write(f"in/{name}", "[.ShellClassInfo]".encode("utf-16"))
    assert find_files([Path("in")], ReadContext()) == [Path("in/a.txt")]


@posix_only
def test_linked_folders_are_followed_but_not_in_circles(write):
    for i in range(12):
        write(f"in/good/{i}.txt", f"lovely {i}"), write(f"elsewhere/{i}.txt", f"awful {i}")
    links = {"in/bad": "../elsewhere", "in/good/up": "..", "elsewhere/again": "."}
    for link, target in links.items():
        Path(link).symlink_to(target)
    examples = Reader(ReadContext()).read(["in"], "train")
    assert Counter(examples.labels) == {"good": 12, "bad": 12}
    Path("in/ugly").symlink_to("unmounted")
    with pytest.raises(SeqlabError, match="ugly is a link to something that is not there"):
        Reader(ReadContext()).read(["in"], "train")


def test_bpe_samples_both_sides_of_alternating_texts(monkeypatch):
    monkeypatch.setattr("seqlab.data.tokenizer.BPE_SAMPLE", 1500)
    tokenizer = Tokenizer.train("bpe", ["hello", "servus"] * 200, 400)
    assert len(tokenizer.encode("hello")) == len(tokenizer.encode("servus")) == 1


@given(*[st.lists(st.text("aA1-. !春", max_size=4), max_size=12)] * 2)
def test_ruling_texts_out_early_finds_the_same_duplicates(held_out, train):
    for rule in ("meaning", "alphanumeric"):
        wanted = {*dedup_keys(held_out, rule)}
        assert keys_among(wanted, train, rule) == wanted & {*dedup_keys(train, rule)}
