"""The docs' examples run, on small files and for a few steps; and their links lead somewhere."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, as_csv, names, numerals, prose, reviews, sales
from published import causal_folder, encoder_folder

import seqlab
from seqlab.cli.commands import app
from seqlab.pretrained.names import EXAMPLES
from seqlab.tasks import pipeline

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
LADDERS = sorted(ROOT.glob("docs/ladder*.md"))
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="session")
def tiny_published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    causal, encoder = causal_folder(folder / "causal"), encoder_folder(folder / "encoder")
    return {name: causal if kind == "causal" else encoder for kind, name in EXAMPLES.items()}


@pytest.fixture
def workplace(write, monkeypatch, tiny_published):
    """The files that the examples name. A file takes the place of a named data set, and a folder
    that of a model on the hub."""
    for name, folder in tiny_published.items():
        shutil.copytree(folder, name)
    for name in ("book.txt", "other.txt", "letters.txt", "shakespeare", "ptb", "ptb:test"):
        write(name, prose(100, seed=len(name)))
    for name in ("reviews.csv", "banking77.csv", "new.csv", "test.csv", "评论.csv"):
        write(name, as_csv(reviews(100)))
    for stem in ("train", "val", "test"):
        for ending, side in zip(("en", "de"), zip(*numerals(60), strict=True), strict=True):
            write(f"{stem}.{ending}", "\n".join(side))
            write(f"train.tags.de-en.{ending}", "\n".join(side))
            segments = "".join(f"<seg>{text}</seg>" for text in side)
            write(f"IWSLT16.TED.tst2014.de-en.{ending}.xml", f"<mteval>{segments}</mteval>")
    write("names.txt", "\n".join(names(200)))
    write("poems.json", json.dumps([{"paragraphs": [name, name]} for name in names(40)]))
    write(
        "names.csv",
        as_csv(zip(names(40), ["French", "Japanese"] * 20, strict=True), ("name", "language")),
    )
    for seed, language in enumerate(("French", "Japanese")):
        write(f"names/{language}.txt", "\n".join(names(20, seed)))
    for name in ("sales.csv", "airline-passengers.csv"):
        write(name, sales().to_csv(index=False))
    write("newer.csv", sales(620).to_csv(index=False))

    def briefly(inputs, keywords, *more, train=pipeline.train):
        return train(inputs, keywords | {"time": None, "epochs": None, "steps": 2}, *more)

    monkeypatch.setattr(pipeline, "train", briefly)
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: None)


def prepare(text):
    """Train the runs that an example uses without making them itself."""
    recipes = {
        "runs/book": {},
        "runs/other": {},
        "runs/reviews-lstm": {"task": "classify", "model": "lstm"},
    }
    for run, options in recipes.items():
        if run in text and not re.search(rf'out[ ="]+{run}\b', text) and not Path(run).exists():
            seqlab.train("reviews.csv" if options else "book.txt", out=run, layers=2, **options)


@every_page
def test_the_examples_run(page, workplace, cli):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    lines += re.findall(r"^`(seqlab train shakespeare.*)`$", page.read_text("utf-8"), re.MULTILINE)
    prepare("\n".join(lines))
    for line in lines:
        piped, _, command = line.rpartition(" | ")
        if command.startswith("seqlab "):
            outcome = cli(*shlex.split(command, comments=True)[1:], stdin=piped)
            assert outcome.code == 0 and (outcome.out or "--out" in line), f"{line}\n{outcome.err}"

    code = "" if page in LADDERS else "\n".join(blocks(page, "python"))
    for made in ("runs", "book-hf"):
        shutil.rmtree(made, ignore_errors=True)
    prepare(code)
    table = pd.DataFrame(reviews(100), columns=["text", "label"])
    given = {"frame": sales(), "newer_frame": sales(620), "reviews": table, "other_reviews": table}
    exec(code, given | {"seqlab": seqlab, "texts": table["text"], "labels": table["label"]})


@every_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_has_every_command_flag_and_name(cli):
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    for command in (name for name in app if not name.startswith("-")):
        assert f"`seqlab {command}" in reference
        for flag in re.findall(r"^│[ *]+(--[a-z-]+)", cli(command, "--help").out, re.MULTILINE):
            assert f"`{flag}`" in reference
    assert all(f"`{name}" in reference for name in seqlab.__all__)


@pytest.mark.parametrize("name", ["README", "docs/ladder"])
def test_the_translations_have_the_same_code_and_figures(name):
    def essentials(page):
        lines = "".join(blocks(page, "sh")).splitlines()
        commands = [line.partition("#")[0].strip() for line in lines]
        return commands, sorted(re.findall(r"\d+\.\d+", page.read_text("utf-8")))

    assert essentials(ROOT / f"{name}.md") == essentials(ROOT / f"{name}.zh.md")


@pytest.mark.parametrize("page", LADDERS, ids=lambda page: page.name)
def test_the_ladders_snippets_are_the_sources_lines(page):
    def squeezed(text):
        return " ".join(text.split())

    files = (ROOT / "src/seqlab/models").glob("*.py")
    source = squeezed("".join(file.read_text("utf-8") for file in files))
    snippets = [part for block in blocks(page, "python") for part in block.split("\n...\n")]
    snippets += re.findall(r"\| `([^`]* = [^`]*)` \|", page.read_text("utf-8"))
    assert len(snippets) == 14
    assert [snippet for snippet in snippets if squeezed(snippet) not in source] == []


@pytest.mark.parametrize("model", ["gpt", "gru"])
def test_the_plain_training_loop_learns(model, book, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["train_loop.py", str(book), model, "150"])
    runpy.run_path(str(ROOT / "examples/train_loop.py"))
    score, sample = capsys.readouterr().out.split("\n", 1)
    assert float(score.removeprefix("val_loss ")) < 1.3 and len(sample) == 202


def test_the_paths_in_the_architecture_exist():
    paths = re.findall(r"`([\w*/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    homes = [ROOT, ROOT / "src/seqlab", ROOT / "src/seqlab/tasks/classify"]
    assert paths and [p for p in paths if not any(list(home.glob(p)) for home in homes)] == []
