"""The classifier, beside fastText and scikit-learn's TF-IDF linear SVM (`pip install fasttext`)."""

import csv
import os
import re
import time
import zlib
from pathlib import Path

from harness import SCRATCH, main, report, saved, scored, seqlab, trained
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from seqlab.console import quietly
from seqlab.data.sources import ReadContext
from seqlab.tasks.classify.reading import Reader

Rows = list[tuple[str, str]]
KEYS = ("accuracy", "macro_f1", "calibration_error", "megabytes")


def read(*sources: object, encoding: str | None = None) -> Rows:
    with quietly():
        data = Reader(ReadContext(encoding)).read(list(map(str, sources)), "train")
    return list(zip(data.texts, data.labels, strict=True))


def by_checksum(rows: Rows) -> tuple[Rows, Rows]:
    """Repeats dropped, and a tenth of the texts for the test."""
    sides: tuple[Rows, Rows] = [], []
    for row in dict.fromkeys(rows):
        sides[zlib.crc32(row[0].encode()) % 10 == 0].append(row)
    return sides


def as_table(name: str, rows: Rows) -> Path:
    with (SCRATCH / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return SCRATCH / name


def ours(label: str, train: Rows, test: Rows, seeds: range, *flags: object) -> Path:
    """The test rows are given as --val, which is only ever scored."""
    data, val, runs = as_table("train.csv", train), as_table("test.csv", test), []
    for seed in seeds:
        run = scored(trained(data, "--task", "classify", "--val", val, "--seed", seed, *flags), val)
        runs.append(run | {"megabytes": sum(f.stat().st_size for f in run["run"].iterdir()) / 1e6})
    report(" ".join(map(str, (label, *flags))), runs, *KEYS)
    return runs[0]["run"]


def peers(label: str, train: Rows, test: Rows, by_letters: bool = False) -> None:
    import fasttext

    def spaced(text: str) -> str:
        return " ".join(re.findall(r"\w+|\S", text.lower()))

    def fast(texts: list[str]) -> list[str]:
        file = saved("fast.txt", "".join(f"__label__{y} {spaced(x)}\n" for x, y in train))
        grams = {"minn": 2, "maxn": 5} if by_letters else {"wordNgrams": 2}
        model = fasttext.train_supervised(
            str(file), lr=0.5, epoch=25, thread=os.cpu_count(), verbose=0, **grams
        )
        return [
            best.removeprefix("__label__") for (best,) in model.predict(list(map(spaced, texts)))[0]
        ]

    def linear(texts: list[str]) -> list[str]:
        grams = (
            {"analyzer": "char_wb", "ngram_range": (1, 5)}
            if by_letters
            else {"ngram_range": (1, 2)}
        )
        model = make_pipeline(TfidfVectorizer(sublinear_tf=True, **grams), LinearSVC())
        return model.fit(*zip(*train, strict=True)).predict(texts)

    texts, truth = map(list, zip(*test, strict=True))
    for name, peer in (("fastText", fast), ("TF-IDF SVM", linear)):
        before, guesses = time.monotonic(), peer(texts)
        scores = {
            "accuracy": accuracy_score(truth, guesses),
            "macro_f1": f1_score(truth, guesses, average="macro"),
        }
        report(f"{label}, {name}", [scores | {"command_s": time.monotonic() - before}], *KEYS)


def sst2(seeds: range) -> None:
    train, test = read("sst2"), read("sst2:test")
    run = ours("SST-2", train, test, seeds, "--time", 30)
    peers("SST-2", train, test)
    lines = saved("lines.txt", "".join(f"{text}\n" for text, _ in (test * 60)[:100_000]))
    print(
        f"prediction, whole command: {100_000 / seqlab('classify', run, lines).seconds:.0f} texts/s"
    )


def mr(seeds: range) -> None:
    """Pang and Lee's sentence polarity data, from SEQLAB_DATA/mr."""
    rows = by_checksum(read(Path(os.environ["SEQLAB_DATA"], "mr"), encoding="cp1252"))
    ours("MR", *rows, seeds, "--time", 30)
    peers("MR", *rows)


def surnames(seeds: range) -> None:
    rows = by_checksum(read("surnames"))
    ours("surnames", *rows, seeds, "--time", 30)
    peers("surnames", *rows, by_letters=True)


def imdb(seeds: range) -> None:
    rows = read("imdb"), read("imdb:test")
    ours("IMDB", *rows, seeds, "--time", 24)
    peers("IMDB", *rows)


def imdb_long(seeds: range) -> None:
    ours("IMDB", read("imdb"), read("imdb:test"), seeds, "--time", "3m")


def imdb_lstm(seeds: range) -> None:
    ours("IMDB", read("imdb"), read("imdb:test"), seeds, "--time", "2m", "--model", "lstm")


if __name__ == "__main__":
    main(sst2, mr, surnames, imdb, imdb_long, imdb_lstm)
