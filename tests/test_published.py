"""--init with a published model. The models here are tiny, and made on the spot."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from conftest import (
    as_csv,
    assert_same_weights,
    command,
    ctrl_c,
    names,
    needs_cuda,
    reviews,
    served,
)
from hypothesis import given
from hypothesis import strategies as st
from published import CAUSAL, causal_folder, encoder_folder

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.kernels import packed
from seqlab.plan import Shape, Tuning
from seqlab.pretrained import published, tuning
from seqlab.pretrained.causal import CausalNetwork
from seqlab.pretrained.pooling import MODES, Pooling
from seqlab.tasks.classify.frozen import FrozenEncoder
from seqlab.tasks.classify.published import EncoderObjective
from seqlab.training.device import choose_hardware

EXACT = {"quiet": True, "device": "cpu", "precision": "fp32"}
CPU = choose_hardware("cpu", "fp32")


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return causal_folder(tmp_path_factory.mktemp("models") / "llama")


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return encoder_folder(tmp_path_factory.mktemp("models") / "bert")


@pytest.fixture(scope="session")
def tuned(llama, book):
    return seqlab.train(book, init=llama, steps=30, context=32, out=llama.parent / "run", **EXACT)


@pytest.fixture(scope="session")
def sorter(bert):
    (bert.parent / "reviews.csv").write_text(as_csv(reviews()), "utf-8")
    options = {"task": "classify", "steps": 80, "out": bert.parent / "run"}
    return seqlab.train(bert.parent / "reviews.csv", init=bert, **options, **EXACT)


def opened(folder, kind="causal"):
    return published.Published(str(folder), folder, kind, CPU)


@pytest.mark.parametrize("family", CAUSAL)
@pytest.mark.parametrize("rank", [0, 4])
def test_any_causal_model_scores_decodes_and_tunes_as_in_transformers(family, rank, tmp_path):
    source = opened(causal_folder(tmp_path / family, family))
    source.check()
    backbone = source.backbone(Shape(model=family, width=32, hidden=32), Tuning(1, rank))
    network, plain = CausalNetwork(backbone, source.tokenizer, True), source.load(torch.float32)
    tokens = torch.randint(10, 200, (3, 9), generator=torch.Generator().manual_seed(0))
    network.loss(tokens).backward()
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.grad is not None:
                parameter -= 0.05 * parameter.grad.sign()
        assert any(difference.any() for difference in backbone.differences().values())
        for name, difference in backbone.differences().items():
            plain.get_parameter(name).add_(difference)
        expected = plain(input_ids=tokens).logits
        logits, state = network.eval()(tokens[:, :7])
        torch.testing.assert_close(logits, expected[:, :7], atol=1e-4, rtol=1e-4)
        state, rows = state.select(torch.tensor([2, 2, 0, 1])), [2, 2, 0, 1]
        for i in (7, 8):
            logits, state = network(tokens[rows, i : i + 1], state)
            torch.testing.assert_close(logits[:, 0], expected[rows, i], atol=1e-4, rtol=1e-4)
    loss = torch.nn.functional.cross_entropy(expected[:, :-1].mT, tokens[:, 1:])
    torch.testing.assert_close(network.loss(tokens), loss)


@pytest.mark.skipif(not packed.CAN_PACK, reason="needs oneDNN")
@given(st.integers(1, 8), st.integers(1, 70), st.integers(1, 6), st.booleans())
def test_the_prepared_products_are_the_plain_one(rows, outputs, blocks, has_bias):
    torch.manual_seed(0)
    x, weight = torch.randn(rows, 1, 16 * blocks), torch.randn(16 * blocks, outputs).T
    bias = torch.randn(outputs) if has_bias else None
    expected = torch.nn.functional.linear(x, weight, bias)
    torch.testing.assert_close(packed.packed(weight, bias)(x), expected, atol=1e-4, rtol=1e-4)
    for dtype in (torch.bfloat16, torch.float32):
        product = packed.in_int8(weight.to(dtype), bias.to(dtype) if has_bias else None)
        torch.testing.assert_close(
            product(x.to(dtype)), expected.to(dtype), atol=0.2 * blocks**0.5, rtol=0.02
        )


@pytest.fixture(scope="session", params=["bytes", "sentencepiece"])
def tokenizer(request, tmp_path_factory):
    return opened(
        causal_folder(tmp_path_factory.mktemp("t") / "m", spelling=request.param)
    ).tokenizer


@given(text=st.text("the miller\n\t春é🙂</s>", min_size=1).map(lambda text: "a" + text))
def test_a_published_tokenizer_spells_any_text_and_no_marker(tokenizer, text):
    ids = tokenizer.encode(text + "</s>")
    assert tokenizer.decode(ids) == text + "</s>" and tokenizer.eos not in ids


def test_a_generator_gains_on_the_untouched_model_and_saves_only_that(tuned, llama):
    scores, plain = tuned.evaluate(), transformers.AutoModelForCausalLM.from_pretrained(llama)
    assert scores["nats_per_char"] < 0.99 * scores["untouched"]["nats_per_char"]
    assert f"scores {scores['untouched']['nats_per_char']:.3f}" in tuned.verdict
    assert "may have seen" in tuned.verdict and "next try" not in tuned.verdict
    assert tuned.rescore()["nats_per_char"] == pytest.approx(scores["nats_per_char"])
    assert tuned.plan.origin.license == "mit" and len(tuned.plan.origin.revision) == 64
    saved = tuned.run.read_tensors("model.safetensors")[0]
    assert saved and not any(name.endswith(tuple(plain.state_dict())) for name in saved)
    assert len(tuned.generate("The 春", length=40, seed=0)) == 45


def test_a_time_budget_plans_for_prose_items_and_labels(llama, bert, book, write):
    for data, base in ((book, llama), (names(), llama), (write("a.csv", as_csv(reviews())), bert)):
        task = "classify" if base is bert else "generate"
        model = seqlab.train(data, task=task, init=base, time=1, quiet=True)
        assert "Untouched" in model.verdict and model.rescore()[model.headline[0]] > 0


@pytest.mark.parametrize(("passes", "is_cut"), [(2, False), (1, True)])
def test_with_no_time_to_tune_the_encoder_reads_more(passes, is_cut, bert, write, cli, monkeypatch):
    rows = reviews(1500)
    characters = sum(len(text) for text, _ in rows)
    monkeypatch.setattr(FrozenEncoder, "speed", lambda *_: passes * characters)
    data = write("reviews.csv", as_csv(rows))
    done = cli("train", data, "--task", "classify", "--init", bert, "--time", 1)
    assert done.code == 0 and ("The encoder has time for at most" in done.err) == is_cut


def test_tuning_that_harms_is_undone(llama, bert, book, write, monkeypatch):
    other = write("other.txt", "".join(map(chr, range(0x400, 0x440))) * 20)
    model = seqlab.train(book, val=other, init=llama, steps=20, lr=0.05, context=32, **EXACT)
    assert model.evaluate()["nats_per_char"] == model.evaluate()["untouched"]["nats_per_char"]
    assert not any(d.any() for d in model.module.backbone.differences().values())
    assert "undone" in model.verdict

    loss = EncoderObjective.loss
    monkeypatch.setattr(
        EncoderObjective, "loss", lambda self, x, y: loss(self, x, y.roll(1, 1)) / 100
    )
    data = write("reviews.csv", as_csv(reviews()))
    model = seqlab.train(data, task="classify", init=bert, steps=8, **EXACT)
    scores = model.rescore()
    assert not any(d.any() for d in model.module.backbone.differences().values())
    assert scores["parts"]["encoder"]["accuracy"] == model.evaluate()["untouched"]["accuracy"]
    assert "undone" in model.verdict


@pytest.mark.parametrize("spelling", ["bytes", "sentencepiece"])
def test_items_and_categories(spelling, tmp_path):
    base = causal_folder(tmp_path / "base", spelling=spelling)
    rows = {"name": names(200) + [n.upper() for n in names(200, 1)]}
    rows["kind"] = ["low"] * 200 + ["high"] * 200
    options = {"task": "generate", "text": "name", "label": "kind", "steps": 250, "lr": 0.02}
    model = seqlab.train(rows, init=base, batch=16, **options, **EXACT)
    low, high = (model.samples(n=30, label=k, seed=0, top_k=3) for k in ("low", "high"))
    assert sum(map(str.isupper, high)) > sum(map(str.isupper, low)) + 10
    assert not any(name.startswith(" ") for name in low + high)


@pytest.mark.parametrize("task", ["generate", "classify"])
def test_it_is_usable_after_ctrl_c_and_resumes_exactly(task, tuned, sorter, at_step):
    whole = {"generate": tuned, "classify": sorter}[task]
    options = {"steps": whole.settings.steps, "context": whole.settings.context, "task": task}
    options |= {"init": whole.plan.origin.name, "out": "run", **EXACT}
    at_step(12, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(whole.manifest.data, **options)
    assert seqlab.load("run").rescore()[whole.headline[0]] > 0
    resumed = seqlab.train(whole.manifest.data, resume=True, **options)
    assert_same_weights(resumed, whole)
    assert resumed.evaluate() == whole.evaluate()


@needs_cuda
@pytest.mark.parametrize("task", ["generate", "classify"])
def test_it_is_tuned_on_a_gpu_and_opens_on_the_cpu(task, tuned, sorter):
    like = {"generate": tuned, "classify": sorter}[task]
    data, key = like.manifest.data, like.headline[0]
    model = seqlab.train(data, task=task, init=like.plan.origin.name, steps=30, device="cuda")
    assert model.evaluate()[key] == pytest.approx(like.evaluate()[key], rel=0.3)
    on_cpu = seqlab.load(model.path, "cpu").evaluate(data)[key]
    assert on_cpu == pytest.approx(model.evaluate(data)[key], rel=0.02)


def test_a_run_can_start_from_such_a_run(tuned, sorter):
    for base in (tuned, sorter):
        again = seqlab.train(base.manifest.data, init=base.path, steps=1, lr=1e-9, **EXACT)
        assert again.plan.origin == base.plan.origin
        torch.testing.assert_close(*(m.module.backbone.state_dict() for m in (again, base)))


def test_the_generators_export_is_the_tuned_model(tuned):
    seqlab.export(tuned, "hf", "out")
    tokens = transformers.AutoTokenizer.from_pretrained("out")("The miller", return_tensors="pt")
    logits = transformers.AutoModelForCausalLM.from_pretrained("out")(**tokens).logits
    torch.testing.assert_close(logits, tuned.module(tokens.input_ids)[0], atol=1e-4, rtol=1e-4)
    assert 'license: "mit"' in Path("out/README.md").read_text()
    with pytest.raises(SeqlabError, match="convert_hf_to_gguf"):
        seqlab.export(tuned, "gguf", "out.gguf")


def test_the_classifiers_export_is_its_encoder_and_head(sorter):
    from sentence_transformers import SentenceTransformer

    texts = ["kalo lovely", "", "awful " * 100]
    logits = SentenceTransformer(str(seqlab.export(sorter, "hf", "out"))).encode(texts)
    np.testing.assert_allclose(logits, sorter.module.scores(sorter.encode(texts)), atol=2e-3)
    assert json.loads(Path("out/classes.json").read_bytes()) == sorter.classes


@pytest.mark.parametrize("mode", MODES)
def test_the_encoder_pools_and_cuts_as_sentence_transformers_does(mode, tmp_path):
    from sentence_transformers import SentenceTransformer

    folder = encoder_folder(tmp_path / "base", Pooling((mode,), 12, True, "say "))
    rows = [dict(zip(("text", "label"), row, strict=True)) for row in reviews(60)]
    model, texts = seqlab.train(rows, task="classify", init=folder, **EXACT), ["A", "Lovely " * 30]
    ours = model.module.embed(torch.from_numpy(model.encode(texts).padded()))
    theirs = SentenceTransformer(str(folder)).encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(ours.detach(), theirs, atol=1e-5)


def test_a_classifier_is_tuned_and_scored_as_it_was_before_the_refit(sorter):
    scores = sorter.evaluate()
    assert scores["accuracy"] > 0.9 and "The encoder was tuned" in sorter.verdict
    assert scores["parts"]["encoder"]["accuracy"] >= scores["untouched"]["accuracy"] > 0.3
    assert sorter.rescore()["confusion"] == scores["confusion"]
    assert sorter.classify("a lovely day").label == "very good"


def test_several_labels(bert):
    both = zip(reviews(300), reviews(300, 1, {"red": "crimson", "blue": "azure"}), strict=True)
    rows = [{"text": f"{a[0]} {b[0]}", "label": [a[1], b[1]]} for a, b in both]
    for options in ({}, {"steps": 20}):
        model = seqlab.train(rows, task="classify", init=bert, **options, **EXACT)
        assert model.evaluate()["micro_f1"] > 0.9 > model.evaluate()["untouched"]["micro_f1"] > 0.3
        assert {*model.classify("awful azure").label.split("|")} == {"-1", "blue"}


def test_what_is_tuned_follows_the_budget_the_data_and_the_memory(tmp_path, monkeypatch):
    transformers.LlamaConfig(
        hidden_size=576, intermediate_size=1536, num_attention_heads=9
    ).save_pretrained(tmp_path)

    def chosen(seconds, tokens, gigabytes):
        monkeypatch.setattr(published, "memory_of", lambda _: gigabytes * 1e9)
        return tuning.choose(opened(tmp_path), seconds, tokens, 512, 16, None)

    assert chosen(60, 1e4, 16) == chosen(1e6, 1e8, 16) == Tuning(32, 16)
    assert chosen(1e6, 1e8, 64) == Tuning(32, 0)
    assert 16 < chosen(5, 1e4, 16).layers < 32 and chosen(60, 1e4, 1.5).layers < 16


def test_report_serve_and_compare(tuned, sorter, llama, bert, book, cli):
    import httpx

    for model, body in ((tuned, {"length": 9}), (sorter, {"texts": ["awful"]})):
        assert "Untouched" in seqlab.report(model).read_text("utf-8")
        assert "untouched" in cli("eval", model.path).out
        with served(model) as address:
            assert httpx.post(f"{address}/api/{model.task}", json=body, trust_env=False).is_success
    race = seqlab.compare(book, models="bigram", init=llama, steps=3, quiet=True)
    assert [entry["model"] for entry in race] == ["bigram", "llama"] and "untouched" in race[1]
    assert "llama" in seqlab.report(race).read_text("utf-8")
    outcome = cli(
        "compare",
        *sorter.manifest.data,
        "--task",
        "classify",
        "--models",
        f"blend,{bert}",
        "--time",
        1,
        "--json",
    )
    assert len({entry["texts"] for entry in json.loads(outcome.out)}) == 1


def test_a_base_that_has_changed_or_gone_is_named(llama, book):
    base = Path(shutil.copytree(llama, "base"))
    model = seqlab.train(book, init=base, steps=1, context=8, **EXACT)
    before = model.generate(length=20, seed=0)
    with (base / "model.safetensors").open("r+b") as file:
        file.seek(-20_000, 2)
        file.write(bytes(20_000))
    assert model.generate(length=20, seed=0) == before
    for _ in range(2):
        with pytest.raises(SeqlabError, match="base, which has since moved or changed"):
            seqlab.load(model.path)
        shutil.rmtree(base, ignore_errors=True)


def test_a_model_that_will_not_do_is_refused(llama, bert, book, sorter, write, monkeypatch):
    def refused(message, init, data=book, **options):
        with pytest.raises(SeqlabError, match=message):
            seqlab.train(data, init=init, steps=1, quiet=True, **options)

    def altered(**config):
        folder = Path(shutil.copytree(llama, f"copy{len([*Path().iterdir()])}"))
        saved = json.loads((folder / "config.json").read_bytes())
        (folder / "config.json").write_text(json.dumps(saved | config))
        return folder

    refused("is a text encoder.*--task classify", bert)
    refused("is a causal language model", llama, sorter.manifest.data, task="classify")
    refused("translate cannot start from a published", llama, task="translate")
    refused("its own --width", llama, width=64)
    refused("at most 64 tokens", llama, context=65)
    refused("code of its own", altered(model_type="new", auto_map={"AutoConfig": "new.Config"}))
    refused("lacks model.layers.2", altered(num_hidden_layers=3))
    refused(r"take [\d.]+ GB", altered(hidden_size=2**17, intermediate_size=2**20))
    (pickled := altered()).joinpath("model.safetensors").rename(pickled / "pytorch_model.bin")
    refused("a pickle can run code", pickled)
    write(pickled / "model.safetensors.index.json", '{"weight_map": {"a": "pytorch_model.bin"}}')
    refused("a pickle can run code", pickled)
    (torn := altered()).joinpath("model.safetensors").write_bytes(b"torn")
    refused("transformers cannot load", torn)
    assert not Path("runs").exists()


def test_without_the_extra_it_says_how_to_get_it_and_nothing_else_needs_it(llama, book, write):
    write("absent/transformers.py", "raise ModuleNotFoundError('absent', name='transformers')")
    env, common = {"PYTHONPATH": "absent"}, ("train", book, "--steps", 1)
    scratch, tuning = command(*common, env=env), command(*common, "--init", llama, env=env)
    assert b".[pretrained]" in tuning.communicate()[1] and tuning.returncode == 1
    assert b"--init HuggingFaceTB/SmolLM2-135M" in scratch.communicate()[1]


def test_the_advice_suits_the_text(namer, write):
    for start, advice in (("这个", "multilingual"), ("this is the film that I", "all-MiniLM")):
        rows = [(f"{start} {word} {i}", word) for i in range(20) for word in ("liked", "hated")]
        assert advice in seqlab.train(write("a.csv", as_csv(rows)), task="classify").verdict
    assert "--init" not in namer.verdict
