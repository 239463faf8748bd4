"""Training, searching with and scoring a translator."""

import itertools
import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import TINY, assert_same_weights, ctrl_c, names, numerals, prose, read_data
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.config import Search
from seqlab.data.sources import ReadContext
from seqlab.data.tokenizer import Tokenizer
from seqlab.decoding.beam import beam_search
from seqlab.tasks.translate import baseline, metrics, recipe
from seqlab.tasks.translate.data import read_pairs
from seqlab.tasks.translate.habits import Habits
from seqlab.tasks.translate.objective import TeacherForcing
from seqlab.tasks.translate.options import TranslateOptions
from seqlab.tasks.translate.search import encode

QUICK = TINY | {"task": "translate", "layers": 1, "steps": 20}


def as_files(write, pairs, stem="train"):
    sides = zip(("src", "tgt"), zip(*pairs, strict=True), strict=True)
    return [write(f"{stem}.{ending}", "\n".join(side) + "\n") for ending, side in sides]


def split(paths, **options):
    return read_data("translate", *paths, **options)


def test_it_learns_and_says_how_well(speller):
    scores = speller.evaluate()
    assert speller.tokenizer.kind == "char" and scores["exact"] > 0.9 > scores["baseline"]["exact"]
    assert (
        speller.translate(["407", "93"]) == ["四零七", "九三"] and speller.translate("52") == "五二"
    )
    for said in ("BLEU", "chrF", "copying the source", "nearest training example", "beats"):
        assert said in speller.verdict


def test_the_commands(cli, write, speller):
    assert cli("translate", speller.path, stdin="4071\n\n  \n93").out == "四零七一\n\n\n九三\n"
    [line] = cli("translate", speller.path, write("in.txt", "93\n"), "--n-best", 3).out.splitlines()
    candidates = json.loads(line)
    assert candidates[0]["text"] == "九三" and len(candidates) == 3
    assert candidates[0]["score"] > candidates[1]["score"] >= candidates[2]["score"]
    files = as_files(write, [("93", "九十三"), ("93", "九三"), ("52", "五十二")])
    scores = json.loads(cli("eval", speller.path, *files, "--json").out)
    assert (scores["texts"], scores["exact"]) == (2, 0.5) and "tok:zh" in scores["bleu_signature"]
    files = as_files(write, numerals(99))
    race = cli("compare", *files, "--task", "translate", "--models", "gru,tcn", "--steps", 3)
    assert "chrf" in race.out and "tcn cannot translate" in race.out


@pytest.mark.parametrize("model", ["rnn", "gru", "lstm"])
@pytest.mark.parametrize("attention", [True, False])
def test_recurrent_models_learn_with_and_without_attention(write, model, attention):
    pairs = [pair for pair in numerals(3000) if len(pair[0]) <= 3]
    run = seqlab.train(
        as_files(write, pairs),
        model=model,
        attention=attention,
        **QUICK | {"steps": 300, "width": 64},
    )
    assert run.evaluate()["exact"] > 0.5
    if not attention:
        with pytest.raises(SeqlabError, match="without attention"):
            run.align("12")


def test_an_alignment_follows_the_source(speller):
    source, target, weights = speller.align("4071")
    assert (source, target) == ([*"4071", ""], [*"四零七一", ""])
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-5)
    assert weights[:4].argmax(1).tolist() == [0, 1, 2, 3]


def test_order_and_batch_mates_change_nothing(speller):
    texts = [source for source, _ in numerals(30)]
    assert speller.translate(texts) == [speller.translate(text) for text in texts]


def test_a_long_input_is_translated_in_pieces_and_says_so(speller, capsys):
    assert speller.translate(" ".join(["40715", "93682"] * 6)).count("四零七") == 6
    assert "in pieces" in capsys.readouterr().err
    assert "unk" not in speller.translate("Zoë 😀")


def test_a_beam_of_one_is_greedy(write):
    model = seqlab.train(as_files(write, numerals()), **QUICK | {"steps": 40})  # still unsure
    for text in ("4071", "93", "555"):
        source, tokens = torch.from_numpy(encode([text], model.tokenizer).padded()), [0]
        while len(tokens) == 1 or tokens[-1]:
            logits = model.module(source, torch.tensor([tokens]))[0, -1]
            logits[0] -= 1e9 * (len(tokens) == 1)  # no translation is empty
            tokens.append(int(logits.masked_fill(model.searcher.banned, -torch.inf).argmax()))
        assert model.translate(text, beam=1) == model.tokenizer.decode(tokens)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 1.0]))
def test_a_wide_beam_agrees_with_exhaustive_search(seed, penalty):
    # For each of two inputs, the log odds of three tokens given the two before.
    table = torch.randn(2, 3, 3, 3, generator=torch.Generator().manual_seed(seed)).log_softmax(-1)

    def step(tokens, state):
        which, before = state
        return table[which, before, tokens], (which, tokens)

    limits = [4, 3]
    found = beam_search(
        step, (torch.arange(2), torch.zeros(2).long()), torch.tensor(limits), 99, penalty
    )
    for which, limit in enumerate(limits):

        def score(body, which=which):
            path = [0, 0, *body, 0]
            total = sum(table[(which, *path[i : i + 3])].item() for i in range(len(body) + 1))
            return total / (len(body) + 1) ** penalty

        bodies = [list(body) for n in range(limit) for body in itertools.product((1, 2), repeat=n)]
        ended = [hypothesis for hypothesis in found[which] if hypothesis.ended]
        assert [h.tokens for h in ended] == sorted(bodies, key=score, reverse=True)
        assert ended[0].score == pytest.approx(score(ended[0].tokens), abs=1e-5)


def test_bpe_keeps_case_and_spacing(write):
    pairs = [
        (f"number {a} and then a word {name}", f"Nr. {b}, „{name.title()}“!")
        for (a, b), name in zip(numerals(99), names(99), strict=True)
    ]
    tokenizer = seqlab.train(as_files(write, pairs), **QUICK | {"steps": 1}).tokenizer
    assert tokenizer.kind == "bpe"
    assert tokenizer.decode(encode([pairs[0][1]], tokenizer).tokens).strip() == pairs[0][1]


def test_odd_line_breaks_and_blanks_keep_pairs_aligned(write, capsys):
    pairs = [("a\u2028b", "1"), ("c", ""), ("d", "x\x85y"), ("", "2"), ("e", "3")]
    data = split(as_files(write, pairs))
    assert sorted(data.train + data.val) == [("a b", "1"), ("d", "x y"), ("e", "3")]
    assert "2 rows (lines 2, 4)" in capsys.readouterr().err


def test_unequal_and_shifted_files_are_refused(write):
    lines = [" ".join(names(random.Random(i).randint(1, 20), seed=i)) for i in range(500)]
    source = write("a.src", "\n".join(lines))
    with pytest.raises(SeqlabError, match=r"500 lines.*499"):
        split([source, write("a.tgt", "\n".join(lines[1:]).upper())])
    with pytest.raises(SeqlabError, match="out of step from about line 201"):
        split([source, write("a.tgt", "\n".join([*lines[:200], *lines[201:], "end"]).upper())])
    assert split([source, write("a.tgt", "\n".join(lines).upper() + "\n\n")]).train


def test_tables_and_the_split(write):
    sentences = sorted(set(prose().replace("\n\n", " ").strip(". ").split(". ")))[:200]
    rows = [
        (text + mark, f"{text[::-1]} {i}") for text in sentences for i, mark in enumerate(".!.")
    ]
    tatoeba = "".join(f"{a}\t{b}\tCC-BY 2.0 (France) #{i}\n" for i, (a, b) in enumerate(rows))
    data = split([write("deu.txt", tatoeba)])
    assert sorted(data.train + data.val) == sorted(rows)
    assert not {a[:-1] for a, _ in data.train} & {a[:-1] for a, _ in data.val}
    three = write("three.csv", "en,de,fr\n" + "".join(f"{a},{b},{a.upper()}\n" for a, b in rows))
    with pytest.raises(SeqlabError, match="--source and --target"):
        split([three])
    assert split([three], source="FR", target="en").train[0][0].isupper()


def test_long_pairs_are_dropped_and_counted(cli, write):
    files = as_files(write, [*numerals(99), *((str(i) * 40, "长") for i in range(5))])
    outcome = cli(
        "train",
        *files,
        "--val",
        *as_files(write, numerals(9), "val"),
        "--task",
        "translate",
        "--context",
        12,
        "--steps",
        2,
    )
    assert "Dropped 5 pairs" in outcome.err and "Overlap: 9 of 9" in outcome.err


@pytest.mark.parametrize("sentence", ["我们今天去公园散步。", "わたしは今日こうえんへ行きます。"])
def test_bleu_sees_partial_matches_without_spaces(sentence):
    assert 50 < metrics.scores([sentence[:-2] + "了。"], {"source": [sentence]}, None)["bleu"] < 100


def test_the_nearest_example_is_found():
    training = [("a red boat", "1"), ("two green apples", "2"), ("the old king", "3")]
    assert baseline.nearest_examples(["an old king", "green apple"], training) == ["3", "2"]


def test_resuming_and_moving(write, at_step):
    files, options = as_files(write, numerals(200)), QUICK | {"dropout": 0.2}
    whole = seqlab.train(files, **options)
    at_step(9, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(files, out="run", **options)
    assert_same_weights(whole, seqlab.train(out="run", resume=True, quiet=True))
    files[0].unlink()
    moved = seqlab.load(shutil.move("run", "moved"))
    assert moved.translate("123") == whole.translate("123")
    assert (
        moved.evaluate(as_files(write, numerals(9), "new"))["baseline"]["name"]
        == "copying the source"
    )


@pytest.mark.parametrize(
    ("source", "target", "kind"),
    [
        ("Monday the {}th of March 2020", "2020-03-{}", "char"),
        ("knight{}", "N AY1 T {}", "char"),
        ("I will see you at {} tomorrow", "Wir sehen uns morgen um {} Uhr", "bpe"),
    ],
)
def test_the_tokenizer_follows_the_job(source, target, kind):
    pairs = [(source.format(i), target.format(i)) for i in range(50)]
    assert recipe.train_tokenizer(pairs, TranslateOptions(), work=10).kind == kind


@pytest.mark.parametrize(
    ("sources", "asked", "read"),
    [
        (["春 风", "山 水 天"], "春风山水", ["春 风 山 水"]),
        (["春风", "山水天"], "春 风 山 水", ["春风山水"]),
        (
            ["A dog runs.", "Mr. Li sits."],
            "Mr. Li runs. A dog sits!",
            ["Mr. Li runs.", "A dog sits!"],
        ),
        (["A dog runs. It sits."], "A cat sits. It runs.", ["A cat sits. It runs."]),
        (["1 May 1999", "2 June 2000"], "Jan. 5 1999", ["Jan. 5 1999"]),
        (["你好。", "再见。"], "你好。再见！", ["你好。", "再见！"]),
    ],
)
def test_a_source_is_put_as_the_training_sources_were(sources, asked, read):
    assert Habits.of(sources).sentences(asked) == read


def test_each_sentence_on_a_line_is_translated(speller):
    searcher = replace(speller.searcher, habits=Habits(single_sentences=True))
    [[first], [second], [both]] = searcher.candidates(["12!", "34 5", "12! 34 5"], Search(beam=1))
    assert both.text == first.text + second.text


def pronunciations(count):
    sounds = {"a": "AA", "e": "EH", "i": "IY", "o": "OW", "u": "UW"}
    return [(w, " ".join(sounds.get(c, c.upper()) for c in w)) for w in dict.fromkeys(names(count))]


@pytest.mark.parametrize("order", [1, -1])
def test_each_phoneme_and_each_letter_is_one_token(order):
    pairs = pronunciations(500)
    tokenizer = recipe.train_tokenizer([pair[::order] for pair in pairs], TranslateOptions(), 60)
    words, sounds = (encode(side, tokenizer) for side in zip(*pairs, strict=True))
    assert words.lengths.tolist() == sounds.lengths.tolist() == [len(w) + 1 for w, _ in pairs]
    assert Tokenizer.from_json(tokenizer.to_json()).is_of_symbols
    assert not Tokenizer.train("bpe", [prose()], 400).is_of_symbols


@given(st.lists(st.text(min_size=1, max_size=4), max_size=5), st.text())
def test_a_tokenizer_of_symbols_spells_any_text(symbols, text):
    tokenizer = Tokenizer.of_symbols(symbols)
    for given_text in (text, " " + " ".join(symbols)):
        assert tokenizer.decode(tokenizer.encode(given_text)) == given_text


def test_it_learns_to_pronounce():
    pairs = pronunciations(3000)
    model = seqlab.train(pairs, task="translate", steps=300, **TINY)
    assert model.evaluate()["exact"] > 0.9 and model.translate("kamitu") == "K AA M IY T UW"


def test_a_translation_that_runs_on_can_still_be_aligned(speller, monkeypatch):
    context = speller.plan.shape.context
    with pytest.raises(SeqlabError, match="limited to"):
        speller.align("12", "七" * 2 * context)
    monkeypatch.setattr(type(speller), "translate", lambda *_: "七" * 2 * context)
    assert speller.align("12").target == ["七"] * (context - 1) + [""]


def test_a_rising_loss_neither_stops_a_translator_nor_costs_it_its_last_weights(
    speller, monkeypatch
):
    losses = (1 + i / 10 for i in range(100))
    monkeypatch.setattr(TeacherForcing, "val_loss", lambda self: next(losses))
    monkeypatch.setattr(recipe, "MAX_EPOCHS", 0.1)
    options = TINY | {"task": "translate", "time": "1h", "batch": 2, "width": 8, "layers": 1}
    history = seqlab.train(speller.manifest.data, **options).history
    assert (history["ending"], history["best_step"]) == ("converged", history["step"])


def test_iwslts_files_are_read_as_distributed(write):
    about = '<doc docid="1" genre="lectures">\n<url>http://example.com</url>\n<title>T</title>\n'
    credit = '<translator href="">T</translator>\n'
    tagged = (
        write("train.tags.de-en.de", f"{about}{credit} Hallo. \n<3 Danke.\n</doc>\n"),
        write("train.tags.de-en.en", f"{about} Hello. \n<3 Thanks.\n</doc>\n"),
    )
    xml = '<?xml version="1.0"?>\n<mteval>\n<srcset>\n{}<seg id="1"> {} </seg>\n</doc></srcset>'
    segmented = (
        write("a.xml", xml.format(about, "A &amp; B")),
        write("b.xml", xml.format("", "C & D")),
    )

    def pairs(paths):
        return read_pairs([*map(str, paths)], "train", (None, None), ReadContext())[0]

    assert pairs(tagged) == [("Hallo.", "Hello."), ("<3 Danke.", "<3 Thanks.")]
    assert pairs(segmented) == [("A & B", "C & D")]
    with pytest.raises(SeqlabError, match="does not read"):
        pairs([write("other.xml", "<a>b</a>"), segmented[1]])
