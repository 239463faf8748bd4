"""Each export, run by the real runtime."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from conftest import ROOT, TINY, chinese, program, prose, sales, tiny
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab import SeqlabError

AWKWARD = " <|end of item|> <s> <0x41>  two\n\nlines\t你好🙂 , it 's ."


@pytest.fixture(scope="module")
def generators(tmp_path_factory, namer):
    folder, trained = tmp_path_factory.mktemp("generators"), {"names": (namer, "ka")}
    texts = {"english": (prose(), "The miller found"), "chinese": (chinese(), "老国王在")}
    for language, (text, prompt) in texts.items():
        (folder / language).write_text(text, "utf-8")
        for kind in ("bpe", "char"):
            options = TINY | {"tokenizer": kind, "context": 48, "batch": 4, "lines": False}
            out = folder / f"{language}-{kind}"
            model = seqlab.train(folder / language, steps=150, out=out, **options)
            trained[out.name] = model, prompt
    options = TINY | {"members": 3, "heads": 2, "context": 48, "batch": 4, "lines": False}
    model = seqlab.train(folder / "english", steps=300, out=folder / "ensemble", **options)
    trained["ensemble"] = model, texts["english"][1]
    return trained


GENERATORS = ["english-bpe", "english-char", "chinese-bpe", "chinese-char", "names", "ensemble"]


@pytest.mark.parametrize("name", GENERATORS)
def test_transformers_gives_the_same_ids_logits_and_greedy_text(generators, cli, name):
    model, prompt = generators[name]
    assert cli("export", model.path, "--format", "hf", "--out", "new/hf").out == f"new{os.sep}hf\n"
    tokenizer = transformers.AutoTokenizer.from_pretrained("new/hf")
    network = transformers.AutoModelForCausalLM.from_pretrained("new/hf")
    lead = [0] * model.sampler.items

    @given(st.text() | st.just(AWKWARD))
    def has_the_same_ids(text):
        ids = tokenizer(text).input_ids
        assert ids == lead + model.tokenizer.encode(text).tolist()
        assert tokenizer.decode(ids[len(lead) :]) == text

    has_the_same_ids()
    tokens = torch.randint(model.tokenizer.size, (2, model.plan.shape.context))
    torch.testing.assert_close(network(tokens).logits, model.module(tokens)[0], atol=1e-4, rtol=0)
    ids = network.generate(**tokenizer(prompt, return_tensors="pt"), do_sample=False)
    text = tokenizer.decode(ids[0], skip_special_tokens=True).rstrip("\ufffd")
    assert len(text) > len(prompt)
    assert text == model.generate(prompt, temperature=0, length=len(text) - len(prompt))


@pytest.mark.parametrize("options", [{"tokenizer": "word"}, {"layers": 3}])
def test_other_hybrids_load_in_transformers(book, options):
    model = seqlab.train(book, steps=10, **TINY | options)
    folder = seqlab.export(model, "hf", "hf")
    ids = transformers.AutoTokenizer.from_pretrained(folder)("a drum\nat x", return_tensors="pt")
    assert ids.input_ids[0].tolist() == model.tokenizer.encode("a drum\nat x").tolist()
    logits = transformers.AutoModelForCausalLM.from_pretrained(folder)(**ids).logits
    torch.testing.assert_close(logits, model.module(ids.input_ids)[0], atol=1e-4, rtol=0)


def llama(tool, *arguments):
    line = [program(f"llama-{tool}"), "-m", "model.gguf", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, check=True, stdin=subprocess.DEVNULL).stdout


@pytest.mark.parametrize("name", GENERATORS)
def test_llama_cpp_gives_the_same_ids_and_greedy_text(generators, name):
    model, prompt = generators[name]
    seqlab.export(model.path, "gguf", "model.gguf")
    ids = json.loads(
        llama("tokenize", "-p", prompt + AWKWARD, "--ids", "--no-parse-special", "--no-escape")
    )
    assert (
        ids
        == [model.tokenizer.size] * model.sampler.items
        + model.tokenizer.encode(prompt + AWKWARD).tolist()
    )
    # It is greedy, and prints directly. llama-completion's logging thread can lose text at exit.
    out = llama("simple", "-n", 24, prompt)
    text = out.decode(errors="ignore").removesuffix("\n").removeprefix("<|start of item|>")
    length = None if model.sampler.items else len(text) - len(prompt)
    assert len(text) > len(prompt) and text == model.generate(prompt, temperature=0, length=length)


def test_llama_cpp_writes_an_item_with_no_prompt(generators):
    model = next(model for model, _ in generators.values() if model.sampler.items)
    seqlab.export(model.path, "gguf", "model.gguf")
    out = llama("simple", "-n", 30, "").decode().strip()
    assert out.removeprefix("<|start of item|>") == model.generate(temperature=0)
    # Its other programs stop at once if the prompt ends with the token that ends a text.
    facts = {name: field.contents() for name, field in gguf.GGUFReader("model.gguf").fields.items()}
    assert facts["tokenizer.ggml.bos_token_id"] != facts["tokenizer.ggml.eos_token_id"]
    assert facts["lfm2.context_length"] >= 256


def exported(model):
    session = onnxruntime.InferenceSession(seqlab.export(model, "onnx", "model.onnx"))
    assert [file.name for file in Path().glob("model*")] == ["model.onnx"]
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    return lambda **inputs: session.run(None, {k: v.numpy() for k, v in inputs.items()})[0]


def ragged(model, batch, length):
    tokens = torch.randint(model.tokenizer.size, (batch, length))
    tokens[1:, 1 + length // 2 :] = -1
    return tokens


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected.detach(), atol=2e-4, rtol=1e-4)


def example(*arguments):
    """Run the example where importing PyTorch or seqlab would fail."""
    code = "import runpy, sys; sys.modules.update(torch=None, seqlab=None); del sys.argv[0];"
    code += "runpy.run_path(sys.argv[0], run_name='__main__')"
    line = [sys.executable, "-X", "utf8", "-c", code, ROOT / "examples/run_onnx.py", "model.onnx"]
    return subprocess.check_output([*line, *map(str, arguments)], encoding="utf-8")[:-1]


@pytest.mark.parametrize("name", ["bigram", "block", "gpt", "rnn", "gru", "tcn", "hybrid"])
def test_generators_as_onnx(book, name):
    recipe = "classic" if name in ("block", "rnn") else "tuned"
    layers = {"layers": 2 if name in ("hybrid", "gru") else 1}
    model = seqlab.train(book, recipe=recipe, steps=8, context=24, **tiny(name, **layers))
    run = exported(model)
    for batch, length in [(1, 1), (5, 2), (2, 24 if model.module.backbone.bounded else 300)]:
        tokens = torch.randint(model.tokenizer.size, (batch, length))
        assert_close(run(tokens=tokens), model.module(tokens)[0])


@pytest.mark.parametrize("name", ["hybrid", "tcn", "lstm"])
def test_classifiers_as_onnx(judge, name):
    options = TINY | {"task": "classify", "model": name, "steps": 30, "context": 8}
    model = seqlab.train(judge.manifest.data, **options | {"layers": 1 + (name == "hybrid")})
    run = exported(model)
    for batch, length in [(1, 1), (4, 5), (1, 8), (3, 16), (2, 203)]:
        tokens = ragged(model, batch, length)
        assert_close(
            run(tokens=tokens), (model.module(tokens) * model.blend.weights["network"]).softmax(1)
        )
    label, confidence = example("So  LOVELY").rsplit(" ", 1)
    assert (label, pytest.approx(float(confidence), abs=1e-3)) == model.classify("So  LOVELY")


@pytest.mark.parametrize("options", [{}, {"model": "gru"}])
def test_translators_as_onnx(speller, options):
    model = speller
    if options:
        model = seqlab.train(speller.manifest.data, task="translate", steps=8, **TINY | options)
    run, context = exported(model), model.plan.shape.context
    for batch, read, written in [(1, 1, 1), (4, 5, 5), (2, context, 3), (2, 2, context)]:
        source, target = ragged(model, batch, read), ragged(model, batch, written)
        assert_close(run(source=source, target=target), model.module(source, target))
    if not options:
        assert example("305") == model.translate("305", beam=1)


@pytest.mark.parametrize("name", ["mlp", "lstm", "transformer"])
def test_forecasters_as_onnx(name):
    data = sales()
    model = seqlab.train(data, task="forecast", model=name, steps=20, horizon=7, quiet=True)
    run = exported(model)
    for rows in (data, data.tail(9)):
        found = np.array(example("sales", *rows["sales"]).split(), float)
        np.testing.assert_allclose(found, model.forecast(rows)["forecast"], atol=1e-3)
    past = torch.randn(4, 50)
    assert_close(run(past=past)[2:3], torch.from_numpy(run(past=past[2:3])))


def test_a_blend_with_dates_and_known_inputs_as_onnx(capsys):
    data = sales(207).assign(price=np.random.default_rng(0).normal(5, 1, 207))
    data["sales"] = (data["sales"] + 3 * data["price"])[:200]
    model = seqlab.train(data, task="forecast", steps=20, quiet=True)
    run, facts = exported(model), json.loads(onnx.load("model.onnx").metadata_props[0].value)
    assert "cannot be exported" in capsys.readouterr().err
    [scale], blend = facts["series"].values(), model.choices.final
    model.choices = replace(model.choices, final=replace(blend, weights=facts["weights"]))
    past = torch.tensor((data["sales"][:200].to_numpy() - scale["centre"]) / scale["spread"])[
        None
    ].float()
    known = (data[["price"]].tail(facts["context"] + 7) - scale["known_centre"]) / scale[
        "known_spread"
    ]
    dates = torch.tensor([[int(date.timestamp()) for date in data["date"][200:]]])
    future = run(past=past, dates=dates, known=torch.tensor(known.to_numpy())[None].float())
    found = future[0] * scale["spread"] + scale["centre"]
    np.testing.assert_allclose(found, model.forecast(data)["forecast"], atol=1e-3)
    blind = run(past=past.repeat(2, 1))  # both may be left out
    assert 0 < np.abs(blind - future).max() < 3


def test_the_example_writes_the_greedy_text(generators):
    model, prompt = generators["chinese-char"]
    exported(model)
    assert example(prompt).startswith(model.generate(prompt, temperature=0, length=20))


def test_what_cannot_be_exported_names_what_can(book, judge, speller, writer, cli, write):
    words = seqlab.train(book, tokenizer="word", steps=1, **TINY)
    lstm = seqlab.train(book, model="lstm", steps=1, **TINY)
    for model, format, said in [
        (lstm, "hf", "its model is lstm. This run can be exported as onnx."),
        (words, "gguf", "can be exported as hf or onnx"),
        (speller, "gguf", "trained to translate. This run can be exported as onnx"),
        (judge, "onnx", "blend.*--model hybrid or lstm"),
        (writer, "tflite", "one of hf, gguf, onnx"),
    ]:
        with pytest.raises(SeqlabError, match=said):
            seqlab.export(model, format, "out")
    assert not Path("out").exists()
    mine = write("mine.gguf", "mine")
    assert "already exists" in cli("export", writer.path, "--format", "gguf", "--out", mine).err
    assert mine.read_text() == "mine"


def test_an_export_needs_no_data_and_holds_none(write):
    data = write("book.txt", prose())
    model = seqlab.train(data, steps=2, **TINY)
    data.unlink()
    seqlab.export(shutil.move(model.path, "moved"), "hf", "out/hf")
    seqlab.export("moved", "gguf", "out/model.gguf")
    files = [file for file in Path("out").rglob("*") if file.is_file()]
    assert len(files) == 6 and not any(b"the market" in file.read_bytes() for file in files)


def test_an_export_says_what_its_vocabulary_holds(write, cli):
    data = write("book.txt", prose() + " 4111111111111111 " * 3 + prose())
    model = seqlab.train(data, tokenizer="word", steps=1, **TINY)
    said = cli("export", model.path, "--format", "hf", "--out", "hf").err
    assert b"4111111111111111" in Path("hf/tokenizer.json").read_bytes()
    assert "whole words of the training text" in said


def test_the_rotary_base_is_where_both_major_versions_of_transformers_look(writer):
    config = json.loads((seqlab.export(writer, "hf", "hf") / "config.json").read_bytes())
    assert config["rope_theta"] == config["rope_parameters"]["rope_theta"] == 10_000
