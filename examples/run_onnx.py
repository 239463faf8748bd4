"""Run an exported model of any task, with onnxruntime and tokenizers but no PyTorch or seqlab.

seqlab export runs/book --format onnx --out book.onnx
python examples/run_onnx.py book.onnx "ROMEO:"               # a prompt, or a text
python examples/run_onnx.py sales.onnx sales 12 15 14 18 ... # a series' name and its values
"""

import json
import sys

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


class Exported:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.facts = json.loads(metadata["seqlab"])
        if "tokenizer" in metadata:
            self.tokenizer = Tokenizer.from_str(metadata["tokenizer"])
            self.tokenizer.encode_special_tokens = True  # a marker's name in a text stays text

    def run(self, **inputs: object) -> np.ndarray:
        """The output for a batch of one. In a larger batch, pad tokens on the right with -1."""
        return self.session.run(None, {name: np.array([row]) for name, row in inputs.items()})[0][0]

    def likeliest(self, logits: np.ndarray) -> int:
        logits[-1, self.facts["banned"]] = -np.inf
        return int(logits[-1].argmax())

    def generate(self, prompt: str = "", length: int = 100) -> str:
        tokens = self.tokenizer.encode(prompt).ids
        lead = [self.facts["start"]] if self.facts["items"] or not tokens else []
        for _ in range(length):
            window = (lead + tokens)[-(self.facts["context"] or 0) :]
            if (token := self.likeliest(self.run(tokens=window))) == self.facts["boundary"]:
                break
            tokens.append(token)
        return self.tokenizer.decode(tokens)

    def classify(self, text: str) -> str:
        fields = " ‖ ".join(text.split("\t")) if len(self.facts["fields"]) > 1 else text
        plain = " " + " ".join((fields if self.facts["cased"] else fields.lower()).split())
        tokens = self.tokenizer.encode(plain).ids[: self.facts["most_tokens"]]
        chances = self.run(tokens=[*tokens, self.facts["boundary"]])
        if thresholds := self.facts["thresholds"]:
            return "|".join(np.array(self.facts["classes"])[chances.ravel() >= thresholds])
        return f"{self.facts['classes'][chances.argmax()]} {chances.max():.4f}"

    def translate(self, text: str) -> str:
        boundary = self.facts["boundary"]
        source = [*self.tokenizer.encode(self.facts["prefix"] + text).ids, boundary]
        target = [boundary]
        while len(target) <= self.facts["context"]:
            if (token := self.likeliest(self.run(source=source, target=target))) == boundary:
                break
            target.append(token)
        return self.tokenizer.decode(target[1:]).strip()

    def forecast(self, series: str, *values: str) -> str:
        scale, past = self.facts["series"][series], np.array(values, float)
        modelled = np.log(past.clip(min=scale["floor"])) if scale["is_log"] else past
        scaled = ((modelled - scale["centre"]) / scale["spread"]).astype(np.float32)
        future = self.run(past=scaled).astype(float) * scale["spread"] + scale["centre"]
        future = np.exp(future) if scale["is_log"] else future
        return " ".join(f"{v:.7g}" for v in (future if past.min() < 0 else future.clip(min=0)))


if __name__ == "__main__":
    model = Exported(sys.argv[1])
    print(getattr(model, model.facts["task"])(*sys.argv[2:]))
