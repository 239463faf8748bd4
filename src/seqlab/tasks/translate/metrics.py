"""BLEU, chrF and exact match, for a model and for two baselines that need no training."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from seqlab import console
from seqlab.tasks.model import Scores
from seqlab.tasks.translate.baseline import nearest_examples
from seqlab.tasks.translate.data import Pair

MAX_NEIGHBOURS = 200_000
WORDS_FOR_BLEU = 4  # BLEU counts runs of four words, so it is zero for anything shorter


def scores(
    outputs: Sequence[str],
    references: Mapping[str, list[str]],
    train: Sequence[Pair] | None,
    neighbours: float = MAX_NEIGHBOURS,
) -> Scores:
    """`baseline` is the better of `baselines`. Each source is scored against all its references."""
    sources, wanted = list(references), list(references.values())
    columns = list(zip_longest(*wanted))
    words = _word_splitter("".join(columns[0][:1000]))
    bleu, chrf = BLEU(tokenize=words, force=True, references=columns), CHRF(references=columns)

    def figures(texts: Sequence[str]) -> Scores:
        matches = sum(text in any_of for text, any_of in zip(texts, wanted, strict=True))
        return {
            "bleu": bleu.corpus_score(texts, None).score,
            "chrf": chrf.corpus_score(texts, None).score,
            "exact": matches / len(texts),
        }

    baselines = [{"name": "copying the source"} | figures(sources)]
    if train:
        some = train[:: math.ceil(len(train) / min(neighbours, MAX_NEIGHBOURS))]
        among = f" of {len(some):,}" if len(some) < len(train) else ""
        nearest = figures(nearest_examples(sources, some))
        baselines.append({"name": f"the nearest training example{among}"} | nearest)
    length = np.mean([len(bleu.tokenizer(text).split()) for text in columns[0][:200]])
    return figures(outputs) | {
        "texts": len(sources),
        "bleu_signature": str(bleu.get_signature()),
        "bleu_applies": bool(length >= WORDS_FOR_BLEU),
        "baseline": max(baselines, key=lambda baseline: baseline["chrf"]),
        "baselines": baselines,
    }


def _word_splitter(text: str) -> str:
    """Scripts without spaces are scored by character; `zh` keeps Latin words among them whole."""

    def share(letters: str) -> float:
        return len(re.findall(f"[{letters}]", text)) / len(text)

    if share("\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff") > 0.1:  # kana, Thai and others
        return "char"
    return "zh" if share("\u3400-\u9fff") > 0.2 else "13a"


def verdict(scores: Scores) -> list[str]:
    rows = [["", "BLEU", "chrF", "exact"]]
    for entry in (scores | {"name": "this model"}, *scores["baselines"]):
        rows.append(
            [entry["name"], f"{entry['bleu']:.1f}", f"{entry['chrf']:.1f}", f"{entry['exact']:.1%}"]
        )
    lead = scores["chrf"] - scores["baseline"]["chrf"]
    outcome = "is level with" if abs(lead) < 1 else "beats" if lead > 0 else "does not beat"
    part = f" ({scores['subsample']:.0%} of those held out)" if scores.get("subsample") else ""
    lines = [
        f"Held-out scores on {scores['texts']:,} sources{part}, with a beam of {scores['beam']}:",
        console.table(rows),
        f"By chrF the model {outcome} the better baseline, {scores['baseline']['name']}.",
    ]
    if not scores["bleu_applies"]:
        lines.append("These targets are too short for BLEU to mean anything: go by exact match.")
    return lines


def examples(outputs: Sequence[str], references: Mapping[str, list[str]], count: int = 3) -> str:
    every = max(1, len(outputs) // count)
    shown = list(zip(references.items(), outputs, strict=True))[: every * count : every]
    return "\n\n".join(
        f"source     {source}\nmodel      {output}\nreference  {wanted[0]}"
        for (source, wanted), output in shown
    )
