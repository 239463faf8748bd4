"""Kills training at random moments. It forks, so as to import PyTorch only once."""

import os
import random
import shutil
import signal
import sys
import time
from collections import Counter

from conftest import TINY, assert_same_weights

import seqlab

OPTIONS = TINY | {"width": 16, "steps": 8, "batch": 2, "context": 16, "dropout": 0.1}


def killed_within(seconds, rng, book, **options):
    if not (child := os.fork()):
        seqlab.train(book, **options)
        os._exit(0)
    time.sleep(rng.uniform(0, seconds))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def state_of_new_run(out):
    try:
        model = seqlab.load(out)
    except seqlab.SeqlabError as error:
        assert "nothing was saved" in str(error)
        return "nothing"
    assert len(model.generate(length=5)) == 5
    return "finished" if model.results else "loaded"


def state_of_replaced_run(out, old, new):
    model = seqlab.load(out)
    state, like = ("new", new) if model.settings.seed == new.settings.seed else ("old", old)
    assert_same_weights(model, like)
    assert (model.evaluate(), model.generate(seed=0, length=5)) == (
        like.evaluate(),
        like.generate(seed=0, length=5),
    )
    return state


def main(book, kills):
    """Each kill is made twice: of a new run, and of one that replaces another."""
    old = seqlab.train(book, **OPTIONS | {"seed": 1, "tokenizer": "char", "width": 8})
    before = time.monotonic()
    whole = seqlab.train(book, **OPTIONS)
    seconds, rng, outcomes = 1.4 * (time.monotonic() - before), random.Random(0), Counter()
    for kill in range(kills):
        for overwrite in (False, True):
            options = OPTIONS | {"out": f"run-{kill}-{overwrite}", "overwrite": overwrite}
            if overwrite:
                shutil.copytree(old.path, options["out"])
            killed_within(seconds, rng, book, **options)
            if overwrite:
                outcomes[state_of_replaced_run(options["out"], old, whole)] += 1
            else:
                outcomes[state_of_new_run(options["out"])] += 1
            assert_same_weights(seqlab.train(book, resume=True, **options), whole)
    print(dict(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
