"""Time and memory on large inputs, and what --init gains. The inputs are made from real ones."""

import csv
import itertools
import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SCRATCH, main, report, saved, scored, trained

from seqlab.data.datasets import locate
from seqlab.data.text import read_text, split_lines

RANDOM = random.Random(0)
CACHE = {"SEQLAB_CACHE": str(SCRATCH / "cache")}


def megabytes_of_text() -> Iterator[str]:
    """Lines of three random pieces of WikiText-2, so that hardly any two are the same."""
    words, rng = read_text(locate(["wikitext-2"])[0], None).split(), random.Random(0)
    pieces = [" ".join(words[i : i + 12]) for i in range(0, len(words), 3)]
    while True:
        yield "".join(f"{' '.join(rng.choices(pieces, k=3))}\n" for _ in range(6000))[-1_000_000:]


def corpus(megabytes: int, shape: str) -> Path:
    folder = SCRATCH / "corpus"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for i, text in enumerate(itertools.islice(megabytes_of_text(), megabytes)):
        with (folder / f"{i * (shape == 'many files'):04}.txt").open("ab") as file:
            file.write((text.replace("\n", " ") if shape == "one line" else text).encode())
    return folder


def costs(label: str, key: str, *arguments: object) -> None:
    run = trained(*arguments, env=CACHE)
    began = json.loads((run["run"] / "results.json").read_text())["history"]["began"]
    report(label, [run | {"until_training_s": began}], key, "until_training_s")


def corpora(seeds: range) -> None:
    for megabytes, shape in ((10, "one file"), (100, "one file"), (1000, "many files")):
        data = corpus(megabytes, shape)
        costs(f"{megabytes} MB, {shape}, 30 s", "nats_per_char", data, "--no-lines", "--time", 30)


def whole_corpora(seeds: range) -> None:
    for megabytes, shape in ((100, "one file"), (1000, "one line")):
        data = corpus(megabytes, shape)
        for state in ("new", "cached"):
            label = f"all of {megabytes} MB, {shape}, {state}"
            costs(label, "nats_per_char", data, "--no-lines", "--steps", 20)
    shutil.rmtree(data)


def varied(text: str) -> str:
    """Less one word. The sections below take ten such copies of a task's benchmark."""
    words = text.split()
    del words[RANDOM.randrange(len(words))]
    return " ".join(words)


def classify(seeds: range) -> None:
    reviews = sorted(locate(["imdb"])[0].glob("*/*.txt"))
    with (table := SCRATCH / "reviews.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(varied(path.read_text("utf-8")), path.parent.name) for path in reviews * 10]
        csv.writer(file).writerows([("text", "label"), *rows])
    del rows
    costs("250,000 reviews, 60 s", "accuracy", table, "--task", "classify")


def translate(seeds: range) -> None:
    left, right = (split_lines(read_text(path, None)) * 10 for path in locate(["multi30k"]))
    files = saved("en", "\n".join(map(varied, left))), saved("de", "\n".join(map(varied, right)))
    costs("290,000 pairs, 60 s", "chrf", *files, "--task", "translate")


def forecast(seeds: range) -> None:
    ett = pd.read_csv(locate(["etth1"])[0], index_col=0)
    noise = np.random.default_rng(0).normal
    wide = pd.concat([(ett + noise(0, 0.3, ett.shape)).add_suffix(i) for i in "0123456789"], axis=1)
    series = saved("wide.csv", wide.round(3).to_csv())
    costs(
        "70 series, 30 s", "mse_scaled", series, "--task", "forecast", "--horizon", 96, "--time", 30
    )


def fine_tuning(seeds: range) -> None:
    """From Wikipedia's English to 100 KB of Shakespeare's."""
    base = trained("wikitext-2", "--time", 60)["run"]
    text = read_text(locate(["shakespeare"])[0], None)
    train, val = saved("train.txt", text[:100_000]), saved("val.txt", text[100_000:130_000])
    for seconds, start in itertools.product((10, 20), ((), ("--init", base))):
        runs = (trained(train, "--val", val, "--time", seconds, "--seed", s, *start) for s in seeds)
        label = f"{'--init' if start else 'afresh'}, {seconds} s"
        report(label, (scored(run, val) for run in runs), "nats_per_char")


if __name__ == "__main__":
    main(corpora, whole_corpora, classify, translate, forecast, fine_tuning)
