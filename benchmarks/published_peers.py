"""What a user would write without seqlab. Each prints its result as JSON."""

import json
import sys
import time
from pathlib import Path

import torch
import transformers

CONTEXT, BATCH, LR = 256, 2, 2e-4
HAS_BF16 = torch.cpu._is_avx512_bf16_supported()


def tune(name: str, train: str, test: str, seconds: str, seed: str) -> dict[str, float]:
    """Every weight, with AdamW, in bf16 where that is faster; the rate falls to zero in time."""
    torch.manual_seed(int(seed))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    text = Path(test).read_text("utf-8")
    known = torch.tensor(tokenizer(Path(train).read_text("utf-8")).input_ids)
    new = torch.tensor(tokenizer("\n").input_ids + tokenizer(text).input_ids)

    @torch.autocast("cpu", torch.bfloat16, HAS_BF16)
    def loss(rows: torch.Tensor) -> torch.Tensor:
        return model(input_ids=rows, labels=rows, use_cache=False).loss

    @torch.no_grad()
    def score() -> float:
        model.eval()
        rows = [new[i : i + CONTEXT + 1] for i in range(0, len(new) - 1, CONTEXT)]
        return sum(loss(row[None]).item() * (len(row) - 1) for row in rows) / len(text)

    untouched, optimizer = score(), torch.optim.AdamW(model.parameters(), LR, fused=True)
    windows, steps, before = known.unfold(0, CONTEXT + 1, 1), 0, time.perf_counter()
    model.train()
    while (done := (time.perf_counter() - before) / float(seconds)) < 1:
        optimizer.param_groups[0]["lr"] = LR * (1 - done)
        loss(windows[torch.randint(len(windows), (BATCH,))]).backward()
        optimizer.step()
        optimizer.zero_grad()
        steps += 1
    return {"nats_per_char": score(), "untouched": untouched, "steps": steps}


def sample(name: str, dtype: str, count: str) -> dict[str, float]:
    prompt = transformers.AutoTokenizer.from_pretrained(name)("ROMEO:", return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    speeds, length = [], {"min_new_tokens": int(count), "max_new_tokens": int(count)}
    for _ in range(3):
        before = time.perf_counter()
        model.generate(**prompt, **length, do_sample=True, temperature=0.8, top_k=0)
        speeds.append(int(count) / (time.perf_counter() - before))
    return {"tokens_per_s": sorted(speeds)[1]}


def probe(name: str, train: str, test: str) -> dict[str, float]:
    import pandas as pd
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    encoder = SentenceTransformer(name)
    known, new = (
        (encoder.encode([*rows["text"]], normalize_embeddings=True), rows["label"])
        for rows in map(pd.read_csv, (train, test))
    )
    return {"accuracy": LogisticRegression(C=30, max_iter=300).fit(*known).score(*new)}


def embed(name: str, dtype: str, lines: str) -> dict[str, float]:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(name, model_kwargs={"dtype": dtype})
    texts, before = Path(lines).read_text("utf-8").splitlines(), time.perf_counter()
    encoder.encode(texts)
    return {"texts_per_s": len(texts) / (time.perf_counter() - before)}


def translate(name: str, lines: str) -> list[str]:
    """English to German with T5, in batches of similar length and with a beam of 5."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    texts, found = Path(lines).read_text("utf-8").splitlines(), {}
    by_length = sorted(texts, key=len)
    for start in range(0, len(texts), 32):
        batch = by_length[start : start + 32]
        prompts = [f"translate English to German: {text}" for text in batch]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        tokens = model.generate(**inputs, num_beams=5, max_new_tokens=100)
        found |= zip(batch, tokenizer.batch_decode(tokens, skip_special_tokens=True), strict=True)
    return [found[text] for text in texts]


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    jobs = {job.__name__: job for job in (tune, sample, probe, embed, translate)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
