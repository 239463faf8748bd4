"""Each tutorial model: tuned on tiny Shakespeare, classic beside plain PyTorch, and on words."""

import json
import math
import time
from collections import Counter
from itertools import pairwise

from harness import HERE, SCRATCH, main, report, saved, scored, seqlab, shakespeare, timed, trained

import seqlab as library

OTHER_ROADS = ("rnn", "gru", "lstm", "transformer", "tcn", "hybrid")
FIRST_STEPS = ("bigram", "attention", "multihead", "feedforward", "block")
CLASSIC_STEPS = {"rnn": 300, "gru": 300, "lstm": 300, "transformer": 20, "gpt": 2}


def on_shakespeare(model: str, seeds: range, *flags: object) -> None:
    train, val = shakespeare()
    runs = [trained(train, "--val", val, "--model", model, "--seed", s, *flags) for s in seeds]
    label = " ".join(map(str, (model, *flags)))
    report(label, (scored(run, val, "--window", 256) for run in runs), "nats_per_char")
    print(repr(seqlab("generate", runs[0]["run"], "--length", 120, "--seed", 1).out))


def first_steps(seeds: range) -> None:
    for model in FIRST_STEPS:
        on_shakespeare(model, seeds, "--recipe", "classic")


def bigram(seeds: range) -> None:
    train, val = (path.read_text() for path in shakespeare())
    pairs, firsts, size = Counter(pairwise(train)), Counter(train[:-1]), len(set(train))
    logs = [math.log((pairs[a, b] + 0.1) / (firsts[a] + 0.1 * size)) for a, b in pairwise(val)]
    print(f"the table made by counting: nats_per_char {-sum(logs) / len(logs):.4f}")
    on_shakespeare("bigram", seeds, "--tokenizer", "char", "--time", 15)


def gpt(seeds: range) -> None:
    on_shakespeare("gpt", seeds, "--time", 60)


def other_roads(seeds: range) -> None:
    for model in OTHER_ROADS:
        on_shakespeare(model, seeds, "--time", 60)


def classic(seeds: range) -> None:
    """Steps a second, and the loss after the same steps, beside plain fp32 PyTorch."""
    train, val = shakespeare()
    val = saved("short.txt", val.read_text()[:8193])
    for model, steps in CLASSIC_STEPS.items():
        plain = (timed(HERE / "plain_classic.py", model, steps, s, train, val) for s in seeds)
        report(f"plain {model}", (json.loads(run.out) for run in plain), "loss", "steps_a_second")
        ours = (
            timed(HERE / "plain_classic.py", model, steps, s, train, val, "seqlab") for s in seeds
        )
        report(f"seqlab {model}", (json.loads(run.out) for run in ours), "loss", "steps_a_second")


def sampling(seeds: range) -> None:
    """Four times the length should take four times as long."""
    for model in (*FIRST_STEPS, "gpt", *OTHER_ROADS):
        out = SCRATCH / f"sampling-{model}"
        run, rates = library.train(model=model, steps=1, out=out, quiet=True), []
        for length in (2000, 8000):
            before = time.perf_counter()
            run.generate(length=length)
            rates.append(round(length / (time.perf_counter() - before)))
        print(f"{model}: {rates} characters/s")


def on_words(name: str) -> None:
    run = trained(name, "--tokenizer", "word", "--time", "20m")
    report(f"{name}, validation", [run], "perplexity")
    report(f"{name}, test", [scored(run, f"{name}:test")], "perplexity", "tokens")


def ptb(seeds: range) -> None:
    on_words("ptb")


def wikitext(seeds: range) -> None:
    on_words("wikitext-2")


if __name__ == "__main__":
    main(first_steps, bigram, gpt, other_roads, classic, sampling, ptb, wikitext)
