"""The translator on Multi30k, CMUdict and reversed strings (`pip install sacremoses`)."""

import os
import random
import string
from pathlib import Path

from harness import main, report, saved, scored, seqlab, trained
from sacrebleu import corpus_bleu
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from seqlab.data.datasets import locate
from seqlab.data.text import read_text, split_lines


def multi30k(label: str, seeds: range, *flags: object, backwards: bool = False) -> None:
    order = -1 if backwards else 1
    train, val, (source, target) = (
        locate([f"multi30k:{part}"])[::order] for part in ("train", "val", "test")
    )
    wanted, language = split_lines(read_text(target, None)), "en" if backwards else "de"
    normalise, tokenize = (
        MosesPunctNormalizer(language).normalize,
        MosesTokenizer(language).tokenize,
    )

    def as_in_papers(lines: list[str]) -> list[str]:
        return [tokenize(normalise(line.lower()), return_str=True) for line in lines]

    runs = []
    for seed in seeds:
        run = trained(*train, "--val", *val, "--task", "translate", "--seed", seed, *flags)
        command = seqlab("translate", run["run"], source, "--beam", 5)
        lines = split_lines(command.out)
        tokenised = corpus_bleu(
            as_in_papers(lines), [as_in_papers(wanted)], tokenize="none", force=True
        )
        scores = {
            "test_bleu": corpus_bleu(lines, [wanted]).score,
            "lower_cased": corpus_bleu(lines, [wanted], lowercase=True).score,
            "moses": tokenised.score,
            "translate_s": command.seconds,
        }
        runs.append(run | scores)
    report(label, runs, "bleu", *scores)


def minute(seeds: range) -> None:
    multi30k("en to de, 60 s", seeds, "--time", 60)


def three_minutes(seeds: range) -> None:
    multi30k("en to de, 3 min", seeds, "--time", "3m")


def twenty_minutes(seeds: range) -> None:
    multi30k("en to de, 20 min", range(1), "--time", "20m")


def gru(seeds: range) -> None:
    multi30k("de to en, gru, 2 min", seeds, "--time", "2m", "--model", "gru", backwards=True)


def cmudict(seeds: range, budget: str = "5m") -> None:
    """A word is right if it gets any of its pronunciations. The files are in SEQLAB_DATA."""
    train, val, test = (
        Path(os.environ["SEQLAB_DATA"], "cmudict", f"{part}.tsv.gz")
        for part in ("train", "valid", "test")
    )
    flags = "--val", val, "--task", "translate", "--time", budget
    runs = [scored(trained(train, *flags, "--seed", seed), test) for seed in seeds]
    report(f"CMUdict, {budget}", runs, "exact", "texts")


def cmudict_twenty_minutes(seeds: range) -> None:
    cmudict(range(1), "20m")


def reverse(seeds: range) -> None:
    rng = random.Random(0)
    words = [
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(1, 20))) for _ in range(20_000)
    ]
    files = (
        saved("words.txt", "\n".join(words)),
        saved("sdrow.txt", "\n".join(w[::-1] for w in words)),
    )
    runs = (trained(*files, "--task", "translate", "--time", 30, "--seed", seed) for seed in seeds)
    report("reversing strings, 30 s", runs, "exact", "texts")


if __name__ == "__main__":
    main(minute, three_minutes, twenty_minutes, gru, cmudict, cmudict_twenty_minutes, reverse)
