"""Kills training at random moments. It forks, so as to import PyTorch only once."""

import os
import random
import signal
import sys
import time
from collections import Counter

from conftest import TINY, assert_same_weights

import seqlab

OPTIONS = TINY | {"width": 16, "steps": 8, "batch": 2, "context": 16, "dropout": 0.1}


def main(book, kills):
    seqlab.train(book, **OPTIONS)
    before = time.monotonic()
    whole = seqlab.train(book, **OPTIONS)
    seconds, rng, outcomes = time.monotonic() - before, random.Random(0), Counter()
    for kill in range(kills):
        out = f"run-{kill}"
        if not (child := os.fork()):
            seqlab.train(book, out=out, **OPTIONS)
            os._exit(0)
        time.sleep(rng.uniform(0, 1.2 * seconds))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        try:
            model = seqlab.load(out)
            assert len(model.generate(length=5)) == 5
            outcomes["finished" if model.results else "loaded"] += 1
        except seqlab.SeqlabError as error:
            assert "nothing was saved" in str(error)
            outcomes["nothing"] += 1
        assert_same_weights(seqlab.train(book, out=out, resume=True, **OPTIONS), whole)
    print(dict(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
