"""A published model's tokenizer, with the tables that seqlab's own have."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import tokenizers

from seqlab.data.tokenizer import Tokenizer, byte_alphabet

BYTE = re.compile(r"<0x([0-9A-F]{2})>")


class PublishedTokenizer(Tokenizer):
    seam = re.compile(r"(?<=\S) (?=\S)")  # some join a line break to the mark before it

    def __init__(self, published: Any) -> None:
        """From one of transformers'."""
        inner = tokenizers.Tokenizer.from_str(published.backend_tokenizer.to_str())
        inner.no_padding()
        inner.no_truncation()
        super().__init__(inner)
        self.kind = "bpe"  # or any other kind of subword
        self.size = max(inner.get_vocab().values()) + 1
        self.max_length: int = published.model_max_length
        framed = inner.encode("a")
        bare = np.flatnonzero(np.array(framed.special_tokens_mask) == 0)
        self.prefix, self.suffix = framed.ids[: bare[0]], framed.ids[bare[-1] + 1 :]
        """The markers that the model expects around a text. `encode` leaves them out."""
        inner.post_processor = None
        ends = published.eos_token_id, published.sep_token_id, published.unk_token_id, 0
        self.eos = next(token for token in ends if token is not None)
        self.bos = self.eos if published.bos_token_id is None else published.bos_token_id
        self.unk = None if published.unk_token_id == self.eos else published.unk_token_id

    def describe(self) -> str:
        return f"Tokenizer: the model's own, {self.size:,} tokens."

    def what_it_holds(self) -> str:
        return "The model can repeat text that it memorised."

    @cached_property
    def adds_space(self) -> bool:  # type: ignore[override]
        return b"".join(self.pieces[token] for token in self.encode("a")).startswith(b" ")

    @cached_property
    def pieces(self) -> list[bytes]:
        """Empty for a marker."""
        inner, added = self.inner, self.inner.get_added_tokens_decoder()
        names = [inner.id_to_token(token) or "" for token in range(self.size)]
        if "ByteLevel" in repr(inner.decoder):
            byte_of = byte_alphabet()
            pieces = [bytes([byte_of.get(letter, 0) for letter in name]) for name in names]
        else:  # as each reads after another token, where it keeps its leading space
            first = int(self.encode("a")[-1])
            texts = inner.decode_batch([[first, token] for token in range(self.size)])
            skipped = len(inner.decode([first]))
            pieces = [
                bytes.fromhex(byte[1])
                if (byte := BYTE.fullmatch(name))
                else text[skipped:].encode()
                for name, text in zip(names, texts, strict=True)
            ]
        for token, entry in added.items():
            if entry.special or "ByteLevel" in repr(inner.decoder):
                pieces[token] = b"" if entry.special else entry.content.encode()
        return pieces

    def writable(self, alphabet: str) -> list[bool]:
        """It knows more than the user's text has."""
        return [*map(bool, self.pieces)]

    @property
    def unknown(self) -> int | None:
        return self.unk
