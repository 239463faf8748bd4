"""Training, sampling and scoring a generator."""

import json
import math
import os
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import TINY, command, names, prose
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab import SeqlabError
from seqlab.config import Sampling
from seqlab.data.batches import Rows
from seqlab.decoding.sampling import Continuations, sample
from seqlab.tasks.generate import baseline as ngram
from seqlab.tasks.generate.verdict import copied_share
from seqlab.tasks.generate.windows import Windows


def test_the_three_commands(cli, book):
    trained = cli("train", book, "--steps", 60, "--width", 32)
    assert (trained.code, trained.out) == (0, f"runs{os.sep}book\n")
    for said in (
        "Tokenizer:",
        "Held-out loss",
        "-gram",
        "would help",
        "Copied:",
        "seqlab generate",
    ):
        assert said in trained.err
    written = cli("generate", "runs/book", "--prompt", "The", "--length", 50, "--seed", 1).out
    assert written == seqlab.load("runs/book").generate("The", length=50, seed=1) + "\n"
    assert written.startswith("The") and len(written) == 54
    scores = json.loads(cli("eval", "runs/book", "--json").out)
    assert scores["bits_per_char"] == pytest.approx(scores["nats_per_char"] / math.log(2))
    assert f"{scores['nats_per_char']:.4f}" in cli("eval", "runs/book").out
    assert cli("train", book, "--steps", 1).out == f"runs{os.sep}book-2\n"


def test_training_with_no_data_uses_the_python_reference(cli):
    assert cli("train", "--steps", 2).out == f"runs{os.sep}python-reference\n"


def test_a_trained_model_learns_its_text(writer):
    assert writer.evaluate()["nats_per_char"] < 0.4
    words = writer.generate(length=300, temperature=0.3, seed=0).split()[:-1]
    assert np.mean([word in prose().split() for word in words]) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "absent.txt"], "absent.txt is not a file"),
        (["train", "table.csv"], "--task classify"),
        (["train", "--time", "soon"], "such as 30s"),
        (["train", "--time", "5", "--steps", "5"], "only one of"),
        (["train", "--steps", "1", "--width", "30", "--heads", "4"], "cannot be divided"),
        (["train", "--model", "gtp"], "Choose from bigram"),
        (["train", "--device", "tpu"], "not available"),
        (["train", "--encoding", "hex"], "not a text encoding"),
        (["train", "--resume"], "needs --out"),
        (["generate", "."], "not a seqlab run"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_nothing(cli, write, tmp_path, arguments, message):
    write("table.csv", "a,b\n1,2\n")
    outcome = cli(*arguments)
    assert outcome.code == 1 and message in outcome.err and not outcome.out
    assert not (tmp_path / "runs").exists()


def test_a_misspelt_keyword_is_named():
    with pytest.raises(SeqlabError, match="Did you mean 'steps'"):
        seqlab.train(step=5)


def test_help_does_not_import_torch():
    out, imports = command("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).communicate()
    assert b"generate" in out and b"cyclopts" in imports and b"torch" not in imports


@pytest.mark.parametrize("size", [0, 1])
def test_a_nearly_empty_file_states_the_minimum(write, size):
    with pytest.raises(SeqlabError, match="minimum is 3"):
        seqlab.train(write("short.txt", "a" * size))


@pytest.mark.parametrize("size", [3, 50, 2000])
def test_short_files_train(write, size):
    model = seqlab.train(write("short.txt", prose()[:size]), steps=5, quiet=True)
    assert len(model.generate(length=40)) == 40
    assert math.isfinite(model.evaluate()["nats_per_char"])


@pytest.mark.parametrize("tokenizer", ["bpe", "char"])
def test_new_characters_in_a_prompt_are_named(write, capsys, tokenizer):
    model = seqlab.train(write("abc.txt", "abc" * 200), steps=5, tokenizer=tokenizer, **TINY)
    text = model.generate("a?é春", length=30, temperature=5)
    assert text.startswith("a?é春") and set(text[4:]) <= set("abc")
    assert "'?' 'é' '春'" in capsys.readouterr().err


def test_wide_characters_stream_whole_and_print_in_any_locale(write):
    data = write("hi.txt", "你好🙂" * 300)
    model = seqlab.train(data, steps=150, tokenizer="bpe", vocab=257, **TINY)  # a token a byte
    pieces = list(model.stream("你", length=20, temperature=0))
    assert "".join(pieces) == "你好🙂" * 7 and len(pieces) == 21
    arguments = "generate", model.path, "--prompt", "你", "--length", 2, "--temperature", 0
    out, _ = command(*arguments, env={"PYTHONIOENCODING": "cp1252"}).communicate()
    assert out.decode() == "你好🙂" + os.linesep


def test_a_list_gives_clean_lines(cli, namer):
    lines = cli("generate", namer.path, "-n", 20).out.splitlines()
    assert len(lines) == 20 and all(line.isalpha() for line in lines)
    assert len(json.loads(cli("generate", namer.path, "-n", 3, "--json").out)) == 3
    assert all(name.startswith("ka") for name in namer.samples("ka", n=5))


def test_new_only_rejects_training_items(namer):
    training = set(namer.data.train)
    assert training & set(namer.samples(n=300, seed=0))
    fresh = namer.samples(n=300, seed=0, new_only=True)
    assert len(fresh) == 300 and not training & set(fresh)


def test_new_only_gives_up_when_nothing_is_new(namer):
    with pytest.raises(SeqlabError, match="Found only 0 new"):
        namer.generate(namer.data.train[0], length=0, new_only=True)


def test_markers_in_the_data_stay_text(write):
    data = write("tags.txt", "\n".join(f"<s>{name}</s>" for name in names()))
    sample = seqlab.train(data, steps=100, **TINY).generate(temperature=0)
    assert sample.startswith("<s>") and sample.endswith("</s>")


def test_items_longer_than_the_context_are_cut_and_counted(cli, write):
    data = write("long.txt", "\n".join(name * 8 for name in names(100)))
    outcome = cli("train", data, "--lines", "--context", 4, "--steps", 10, "--tokenizer", "char")
    assert "90 items are longer than the context" in outcome.err
    assert math.isfinite(seqlab.load(outcome.out.strip()).evaluate()["nats_per_char"])


def test_extreme_sampling_settings(writer):
    greedy = writer.generate(length=60, temperature=0)
    for options in ({"temperature": 1e-9}, {"top_k": 1}, {"top_p": 1e-9}):
        assert writer.generate(length=60, **options) == greedy
    assert writer.generate(top_k=9999, seed=3) == writer.generate(seed=3) != writer.generate(seed=4)
    assert len(writer.generate(length=20, temperature=1e300)) == 20
    for options in ({"temperature": -1}, {"temperature": math.nan}, {"top_k": 0}, {"top_p": 2}):
        with pytest.raises(SeqlabError, match="must be"):
            writer.generate(**options)


@given(start=st.integers(0, 100), size=st.integers(1, 12), length=st.integers(0, 120))
def test_stop_and_length_cut_the_same_text(writer, start, size, length):
    whole = writer.generate(length=140, seed=0)
    stop = whole[start : start + size]
    assert writer.generate(length=length, stop=stop, seed=0) == whole.partition(stop)[0][:length]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.5, 0.3, 0.2, 0]),
        ({"top_k": 2}, [0.625, 0.375, 0, 0]),
        ({"top_p": 0.6}, [0.625, 0.375, 0, 0]),
        ({"temperature": 0.5}, [25 / 38, 9 / 38, 4 / 38, 0]),
    ],
)
def test_tokens_are_drawn_at_their_odds(options, expected):
    places, logits = [149, 0, 70, 71], np.full((20_000, 150), -np.inf, np.float32)
    logits[:, places[:3]] = np.log([0.5, 0.3, 0.2])
    settings, rng = Sampling(**{"temperature": 1} | options), np.random.default_rng(0)
    singly = np.concatenate([sample(logits[:3], settings, rng) for _ in range(3000)])
    for tokens in (sample(logits, settings, rng), singly):
        shares = np.bincount(tokens, minlength=150)[places] / len(tokens)
        assert shares.tolist() == pytest.approx(expected, abs=0.02) and shares.sum() > 0.9999


@pytest.mark.parametrize("count", [1, 400])  # 400 are enough for the cache to grow in place
def test_the_cache_matches_the_full_pass_and_refills_from_the_last_half(writer, count):
    tokens, network = torch.randint(1, 200, (count, 40)), writer.module
    tokens[1:, :10] = tokens[0, :10]
    batch = Continuations(network, tokens[0, :10].tolist(), count)
    for end in range(11, 41):
        batch.extend(tokens[:, end - 1 : end].numpy())
        start = 0 if end <= 32 else 33 - 16
        expected = network(tokens[:, start:end])[0][:, -1].detach()
        np.testing.assert_allclose(batch.logits, expected, atol=1e-4, rtol=1e-4)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(1, 9), st.booleans())
def test_windows_make_each_token_a_target_once(lengths, size, overlapping):
    texts = Rows.of(np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1]))
    windows = Windows.over(texts, size, size // 2 * overlapping)
    spans = zip(windows.rows.starts, windows.rows.lengths, windows.warm_up, strict=True)
    targets = [t for start, n, skip in spans for t in range(start + 1 + skip, start + n)]
    assert targets == sorted(set(range(sum(lengths))) - set(texts.starts))


def test_the_score_is_total_loss_over_total_characters(namer, write):
    items, total = ["kalo", "é春", "misa"], 0.0
    for item in items:
        tokens = torch.tensor([0, *namer.tokenizer.encode(item), 0])
        total += F.cross_entropy(namer.module(tokens[None, :-1])[0][0], tokens[1:], reduction="sum")
    scores = namer.evaluate(write("other.txt", "\n".join(items)))
    assert scores["characters"] == 13  # each line's end counts
    assert scores["nats_per_char"] == pytest.approx(total.item() / 13, rel=0.01)


def test_a_window_limits_the_context(writer, book):
    narrow, whole = writer.evaluate(book, window=8), writer.evaluate(book)
    assert narrow["window"] <= 8 and narrow["characters"] == whole["characters"] == len(prose())
    assert narrow["nats_per_char"] > whole["nats_per_char"]


def test_a_word_model_reports_perplexity_and_unknowns(book, write):
    model = seqlab.train(book, tokenizer="word", steps=30, **TINY)
    scores = model.evaluate(write("other.txt", "the zebra found\n"))
    assert scores["nats_per_char"] is None and scores["baseline"]["nats_per_char"] is None
    assert (scores["tokens"], scores["unknown_rate"]) == (4, 0.25)
    assert model.generate("The", length=30)[3] in " \n"


@given(st.lists(st.integers(0, 3), max_size=60), st.lists(st.integers(0, 4), max_size=4))
def test_the_baseline_is_a_distribution(training, context):
    logs = [
        ngram.KneserNey(np.array([0, *training]), 3).log_probabilities(
            np.array([0, *context, last]), 1 / 5
        )
        for last in range(5)
    ]
    assert sum(math.exp(log[-1]) for log in logs) == pytest.approx(1)


def test_the_baseline_uses_context():
    symbols = np.array([0, *[1, 2, 1, 3] * 100])
    assert ngram.KneserNey(symbols, 3).log_probabilities(symbols[:20], 0.25)[4:].min() > -0.05


def test_copied_text_is_measured():
    assert copied_share([prose()[100:150] + "#" * 50], "prose", [[prose()]]) == 0.5
    assert copied_share([prose()[::-1][:100]], "prose", [[prose()]]) == 0


def test_the_tuned_bigram_matches_counting(book):
    model = seqlab.train(book, val=book, model="bigram", tokenizer="char", steps=300, quiet=True)
    text = prose()
    pairs, firsts = Counter(text[i : i + 2] for i in range(len(text) - 1)), Counter(text[:-1])
    counted = -sum(n * math.log(n / firsts[pair[0]]) for pair, n in pairs.items()) / len(text)
    assert model.evaluate(book)["nats_per_char"] == pytest.approx(counted, abs=0.01)
