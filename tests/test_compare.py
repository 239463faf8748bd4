"""Racing models, a user's own among them."""

import json
import runpy
from pathlib import Path

import pytest
import torch
from conftest import prose

import seqlab
from seqlab import SeqlabError, models
from seqlab.plan import Optimization, Plan
from seqlab.tasks.generate.network import LanguageModel
from seqlab.training.cost import COST

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def forget_registered_models():
    yield
    for name in set(models.BACKBONES) - set(models.BUILT_IN):
        del models.BACKBONES[name]


def test_models_lists_each_on_a_line(cli):
    assert [line.split()[0] for line in cli("models").out.splitlines()] == list(models.BUILT_IN)


def test_compare_scores_every_model_on_the_same_text(cli, book):
    outcome = cli(
        "compare", book, "--models", "bigram,GRU", "--steps", 20, "--json", "--out", "race"
    )
    bigram, gru = json.loads(outcome.out)
    assert (bigram["model"], gru["model"]) == ("bigram", "gru")
    assert bigram["characters"] == gru["characters"]
    assert bigram["baseline"]["nats_per_char"] == gru["baseline"]["nats_per_char"]
    assert seqlab.load("race/gru").evaluate()["nats_per_char"] == gru["nats_per_char"]
    assert Path("race/curves.png").read_bytes().startswith(b"\x89PNG")
    assert "not an empty folder" in cli("compare", book, "--out", "race").err


def test_one_failure_loses_no_other_result(book):
    class Broken(seqlab.Backbone):
        def forward(self, x, state=None, *, mask=None, memory=None):
            raise ValueError("out of order")

    seqlab.register("broken", Broken)
    race = seqlab.compare(book, models=["broken", "bigram"], steps=3, quiet=True)
    assert race[0] == {"model": "broken", "error": "ValueError: out of order"}
    assert f"{race[1]['nats_per_char']:.3f}" in str(race) and "broken failed" in str(race)


def test_the_example_backbone_trains_races_and_needs_registering_to_load(book):
    example = runpy.run_path(str(EXAMPLES / "own_backbone.py"))
    race = example["race"](book, steps=40, quiet=True)
    assert race[0]["model"] == "leaky" and race[0]["nats_per_char"] < 1.5
    del models.BACKBONES["leaky"]
    with pytest.raises(SeqlabError, match=r"seqlab\.register"):
        seqlab.load(race[0]["run"])


def test_built_in_names_cannot_be_taken():
    with pytest.raises(SeqlabError, match="own models"):
        seqlab.register("gpt", seqlab.Backbone)


@pytest.mark.parametrize(
    "model", [name for name in models.BUILT_IN if name not in ("gpt", "hybrid")]
)
def test_classic_recipes_train_on_characters_with_adam(book, model):
    run = seqlab.train(book, model=model, recipe="classic", steps=2, batch=2, quiet=True)
    assert run.tokenizer.kind == "char" and not run.plan.optimization.muon
    assert run.results["history"]["step"] == 2


def test_classic_gpt_has_the_tutorials_size_and_still_scores_unseen_characters(write):
    text = "".join(map(chr, range(40, 104))) + "\n"  # 65 different characters
    options = {"recipe": "classic", "lines": False, "steps": 1, "batch": 1, "quiet": True}
    model = seqlab.train(write("a.txt", text * 9), model="gpt", **options)
    assert sum(p.numel() for p in model.module.parameters()) == 10_788_929
    assert 5 < model.evaluate(write("b.txt", "A春B"))["nats_per_char"] < 50
    assert set(model.generate("é", length=20)[1:]) <= set(text)


def test_a_classic_recipe_says_how_long_it_will_take(cli, write):
    outcome = cli("train", write("a.txt", "abcd" * 99), "--model", "bigram", "--recipe", "classic")
    assert "3,000 steps will take about" in outcome.err


def test_the_notebook_runs_and_shows_progress_and_results(book, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("LADDER_DATA", str(book))
    monkeypatch.setenv("LADDER_STEPS", "5")
    notebook = nbclient.execute(nbformat.read(EXAMPLES / "ladder.ipynb", 4), cwd=".")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert pages.count("<progress") == len(models.BUILT_IN) and "<img" in pages
    assert "".join(output.get("text", "") for output in outputs).count("Held-out loss") == 12
    assert not [output for output in outputs if output.get("name") == "stderr"]


def test_a_race_scores_all_of_the_held_out_text_whatever_the_budget(book, write, monkeypatch):
    monkeypatch.setattr(COST, "lm_scored_parameter_tokens", 1)
    val = write("val.txt", prose(600, seed=1))
    [entry] = seqlab.compare(book, val=val, models="bigram", steps=2, quiet=True)
    assert seqlab.load(entry["run"]).evaluate()["subsample"] < 1
    assert entry["characters"] == len(prose(600, seed=1))


class Plain(seqlab.Backbone):
    def __init__(self, shape):
        super().__init__(shape)
        self.linear = torch.nn.Linear(shape.width, shape.width)

    def forward(self, x, state=None, *, mask=None, memory=None):
        return self.linear(x), None


def test_a_name_in_capitals_trains_and_its_own_errors_are_not_damage(book):
    class Misspelt(Plain):
        def __init__(self, shape):
            raise NameError("name 'nn' is not defined")

    class Wider(Plain):
        def __init__(self, shape):
            super().__init__(shape)
            self.extra = torch.nn.Linear(2, 2)

    seqlab.register("MyNet", Plain)
    run = seqlab.train(book, model="MyNet", steps=2, quiet=True).path
    seqlab.register("MyNet", Misspelt)
    with pytest.raises(NameError):
        seqlab.load(run)
    seqlab.register("MyNet", Wider)
    with pytest.raises(SeqlabError, match="Register it as it was"):
        seqlab.load(run)


def test_a_backbone_that_could_only_mislead_is_refused(book, speller):
    class Peeking(Plain):
        def forward(self, x, state=None, **_):
            return x + x.roll(-1, 1), None

    class Forgetful(Plain):
        def forward(self, x, state=None, **_):
            return x.cumsum(1), None

    for backbone, data, task, message in [
        (Plain, speller.manifest.data, "translate", "ignores `memory`"),
        (Peeking, book, "generate", "see those after it"),
        (Forgetful, book, "generate", "from its `state`"),
    ]:
        seqlab.register("mine", backbone)
        with pytest.raises(SeqlabError, match=message):
            seqlab.train(data, task=task, model="mine", steps=1, quiet=True)
    assert not Path("runs").exists()


@pytest.mark.parametrize("model", models.BUILT_IN)
@pytest.mark.parametrize(
    "size", [{"layers": 3}, {"heads": 2}, {"dropout": 0.5}, {"width": 24}], ids=str
)
def test_a_size_is_declared_unused_if_and_only_if_it_changes_nothing(model, size):
    def output(**changes):
        shape = seqlab.Shape(**{"model": model, "width": 16, "hidden": 16, "layers": 2} | changes)
        torch.manual_seed(0)
        network = LanguageModel(Plan(shape=shape, optimization=Optimization(), batch=1, steps=1), 9)
        return network(torch.arange(8)[None])[0]

    assert torch.equal(output(**size), output()) == (
        next(iter(size)) in models.find(model).capabilities.unused
    )


def test_an_unused_size_is_refused_and_never_recorded(book, speller, prophet):
    with pytest.raises(SeqlabError, match="--layers would change nothing in --model block"):
        seqlab.train(book, model="block", layers=4)
    with pytest.raises(SeqlabError, match="--width would change nothing in --model linear"):
        seqlab.train(prophet.manifest.data, task="forecast", model="linear", width=8)
    options = {"task": "translate", "steps": 1, "quiet": True}
    block = seqlab.train(speller.manifest.data, model="block", **options)
    assert block.plan.shape.layers == len(block.module.encoder.blocks) == 1
    assert seqlab.train(speller.manifest.data, model="gru", heads=2, **options).results
