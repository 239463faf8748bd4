"""Tiny Shakespeare on a CUDA GPU: seqlab beside nanoGPT's GPU settings in plain PyTorch."""

import time

import torch
from harness import main, report, scored, shakespeare, trained
from plain import PlainGPT, adamw, learning_rate, loss_of

DEVICE, TARGET = "cuda", 1.4697
LAYERS, HEADS, WIDTH, CONTEXT, BATCH, STEPS, SCORE_EVERY = 6, 6, 384, 256, 64, 5000, 250


def plain_seconds() -> tuple[float, float]:
    """The training time to the target, or else to its best loss; and that loss."""
    texts = [path.read_text() for path in shakespeare()]
    ids = {letter: i for i, letter in enumerate(sorted(set("".join(texts))))}
    tokens, val = (torch.tensor([ids[c] for c in text], device=DEVICE) for text in texts)
    model = PlainGPT(len(ids), LAYERS, HEADS, WIDTH, CONTEXT, dropout=0.2).to(DEVICE)
    optimizer, windows = adamw(model), tokens.unfold(0, CONTEXT + 1, 1)
    curve, seconds, before = [], 0.0, time.monotonic()
    for step in range(1, STEPS + 1):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(step, STEPS)
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = loss_of(model, windows[torch.randint(len(windows), (BATCH,), device=DEVICE)])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if step % SCORE_EVERY == 0:
            loss.item()  # waits for the GPU; scoring is then left out of the time
            seconds += time.monotonic() - before
            with torch.no_grad():
                held_out = loss_of(model.eval(), val.unfold(0, CONTEXT + 1, CONTEXT)).item()
            curve.append((max(held_out, TARGET), seconds, held_out))
            model.train()
            before = time.monotonic()
    return min(curve)[1:]


def race(seeds: range) -> None:
    (train, val), (seconds, loss) = shakespeare(), plain_seconds()
    print(f"plain PyTorch: {loss:.4f} after {seconds:.1f} s of training")
    for budget in (8, 12, 30):
        flags = "--val", val, "--device", DEVICE, "--time", budget
        runs = (scored(trained(train, *flags, "--seed", s), val, "--window", 256) for s in seeds)
        ours = report(f"--time {budget}", runs, "nats_per_char")
        if ours["nats_per_char"] <= TARGET:
            print(f"past the target, {seconds / ours['training_s']:.1f} times as soon")


def classic_gpt(seeds: range) -> None:
    train, val = shakespeare()
    run = trained(train, "--val", val, "--device", DEVICE, "--model", "gpt", "--recipe", "classic")
    report("classic gpt, 5,000 steps", [scored(run, val, "--window", 256)], "nats_per_char")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA GPU.")
    main(race, classic_gpt)
