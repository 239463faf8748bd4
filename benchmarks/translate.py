"""The translator on Multi30k, beside a published model, and on CMUdict."""

import json
import os
from pathlib import Path

from harness import HERE, main, report, scored, seqlab, timed, trained
from sacrebleu import corpus_bleu
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from seqlab.data.datasets import locate
from seqlab.data.text import read_text, split_lines


def bleus(lines: list[str], target: Path) -> dict[str, float]:
    wanted = split_lines(read_text(target, None))
    normalise, tokenize = MosesPunctNormalizer("de").normalize, MosesTokenizer("de").tokenize
    found, references = (
        [tokenize(normalise(line.lower()), return_str=True) for line in side]
        for side in (lines, wanted)
    )
    return {
        "test_bleu": corpus_bleu(lines, [wanted]).score,
        "as_in_papers": corpus_bleu(found, [references], tokenize="none", force=True).score,
    }


def multi30k(label: str, seeds: range, *flags: object) -> None:
    train, val, (source, target) = (
        locate([f"multi30k:{part}"]) for part in ("train", "val", "test")
    )
    runs = []
    for seed in seeds:
        run = trained(*train, "--val", *val, "--task", "translate", "--seed", seed, *flags)
        command = seqlab("translate", run["run"], source, "--beam", 5)
        scores = bleus(split_lines(command.out), target) | {"translate_s": command.seconds}
        runs.append(run | scores)
    report(label, runs, "bleu", *scores)


def pretrained(seeds: range) -> None:
    """A published translator, as it comes."""
    (source, target), model = locate(["multi30k:test"]), "google-t5/t5-small"
    command = timed(HERE / "published_peers.py", "translate", model, source)
    scores = bleus(json.loads(command.out), target) | {"translate_s": command.seconds}
    report(model, [scores], *scores)


def three_minutes(seeds: range) -> None:
    multi30k("en to de, 3 min", seeds, "--time", "3m")


def twenty_minutes(seeds: range) -> None:
    multi30k("en to de, 20 min", range(1), "--time", "20m")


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


if __name__ == "__main__":
    main(three_minutes, twenty_minutes, pretrained, cmudict, cmudict_twenty_minutes)
