"""Text to token ids and back, by BPE, characters or words.

BPE and character vocabularies contain all 256 bytes, so they can spell any string. Id 0 is the end
of a sequence, and also starts one. No text ever encodes to it.
"""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import Literal, Self

import numpy as np
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from seqlab.errors import SeqlabError

Kind = Literal["bpe", "char", "word"]
EOS_ID = 0
EOS_TOKEN = "<|end of item|>"  # with spaces, so that it can never be a word
UNKNOWN = "<unk>"
FIRST_LEARNED = 257  # after the boundary and the bytes
MAX_ALPHABET = 500  # a script with more characters has one for each word, as Chinese does
WORD = r"\n|[^ \t\n\u3000]+"
CHUNK = 4096  # characters that one core encodes at a time
CHUNKS_AT_ONCE = 256
MAX_ADDED = 8000  # tokens, when a vocabulary is extended
# Characters, in all and for each token: merges learned from more are hardly different.
BPE_SAMPLE, BPE_SAMPLE_PER_TOKEN = 2_000_000, 250


class Tokenizer:
    """A `tokenizers.Tokenizer`, with the tables that training and sampling need."""

    eos = EOS_ID
    adds_space = False
    """Whether it puts a space before a text's first word, as SentencePiece does."""
    seam = re.compile(r"(?<=\S)[ \n]")
    """Where a long text can be cut: no token spans such a place."""

    def __init__(self, inner: tokenizers.Tokenizer) -> None:
        inner.encode_special_tokens = True  # a marker's name in the user's text stays text
        self.inner = inner
        self.size: int = inner.get_vocab_size()
        self.kind: Kind = "char"
        if isinstance(inner.model, models.WordLevel):
            self.kind = "word"
        elif isinstance(inner.pre_tokenizer, pre_tokenizers.ByteLevel):
            self.kind = "bpe"

    @classmethod
    def train(cls, kind: Kind, texts: Sequence[str], size: int) -> Self:
        """Learn a vocabulary of at most `size` tokens."""
        if kind != "word" and size < FIRST_LEARNED:
            raise SeqlabError(f"--vocab must be at least {FIRST_LEARNED}, to hold every byte.")
        return cls({"bpe": _bpe, "char": _characters, "word": _words}[kind](texts, size))

    @classmethod
    def of_symbols(cls, symbols: Iterable[str]) -> Self:
        """BPE with a token for each symbol after a space. Every merge starts at that space, so any
        other word is still spelt by letters."""
        inner = _byte_level()
        ids = {name: i for i, name in enumerate([EOS_TOKEN, *sorted(byte_alphabet())])}
        merges = []
        for symbol in symbols:
            word = inner.pre_tokenizer.pre_tokenize_str(" " + symbol)[0][0]
            for end in range(2, len(word) + 1):
                if word[:end] not in ids:
                    ids[word[:end]] = len(ids)
                    merges.append((word[: end - 1], word[end - 1]))
        inner.model = models.BPE(ids, merges)
        inner.add_special_tokens([EOS_TOKEN])
        return cls(inner)

    def extended(self, texts: Sequence[str]) -> "Tokenizer":
        """With tokens for the texts' new characters or words. Old ids keep their meaning."""
        saved = json.loads(self.to_json())
        ids, added = saved["model"]["vocab"], dict[tuple[str, str], None]()
        units = (re.findall(WORD, text) if self.kind == "word" else text for text in texts)
        letter_of = {byte: letter for letter, byte in byte_alphabet().items()}
        for unit, count in Counter(chain.from_iterable(units)).most_common():
            if count < 2 or len(ids) >= self.size + MAX_ADDED:
                break
            if self.kind != "bpe":
                if self.kind == "word" or not unit.isascii():
                    ids.setdefault(unit, len(ids))
            elif (name := "".join(letter_of[byte] for byte in unit.encode())) not in ids:
                # Its parts as they are now spelt, so that no earlier merge gets in the way.
                joined, *rest = (token.value for token in self.inner.model.tokenize(name))
                for part in rest:
                    added[joined, part] = None
                    ids.setdefault(joined := joined + part, len(ids))
        saved["model"].get("merges", []).extend(added)
        return Tokenizer.from_json(json.dumps(saved))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(tokenizers.Tokenizer.from_str(text))

    def to_json(self) -> str:
        return self.inner.to_str()

    @property
    def is_alphabet(self) -> bool:
        """Whether its tokens are letters."""
        return self.kind == "char" and self.size < FIRST_LEARNED + MAX_ALPHABET

    @property
    def is_of_symbols(self) -> bool:
        """Whether it is as `of_symbols` makes one."""
        space = next(letter for letter, byte in byte_alphabet().items() if byte == ord(" "))
        return bool(self.merges) and all(left.startswith(space) for left, _ in self.merges)

    def describe(self) -> str:
        return f"Tokenizer: {self.kind}, {self.size:,} tokens."

    def what_it_holds(self) -> str:
        """For someone who is about to share it."""
        holds = {
            "word": "whole words of the training text, private names and numbers among them",
            "bpe": "pieces of the training text, which can be whole names or numbers that recur",
            "char": "single characters",
        }[self.kind]
        return f"The vocabulary holds {holds}. The model can also repeat text that it memorised."

    def encode(self, text: str) -> np.ndarray:
        return self.encode_all([text])[0]

    def encode_all(self, texts: Sequence[str]) -> list[np.ndarray]:
        """The ids of each text. Long texts are cut up, to use every core and little memory."""
        chunked = [list(_chunks(text, self.seam)) for text in texts]
        chunks = list(chain.from_iterable(chunked))
        mean = max(1, sum(map(len, chunks)) // max(1, len(chunks)))
        at_once = max(1, CHUNK * CHUNKS_AT_ONCE // max(mean, 64))
        encoded = (
            np.array(encoding.ids, dtype=np.int32)
            for start in range(0, len(chunks), at_once)
            for encoding in self.inner.encode_batch_fast(chunks[start : start + at_once])
        )
        return [
            next(encoded) if len(parts) == 1 else np.concatenate([next(encoded) for _ in parts])
            for parts in chunked
        ]

    def decode(self, ids: Iterable[int]) -> str:
        reader = Decoder(self)
        return "".join(reader.push(token) for token in ids)

    def spelt(self, ids: Iterable[int]) -> tuple[list[str], np.ndarray]:
        """The tokens as text, with the bytes of a character joined, and where each part begins."""
        reader, texts, starts, is_whole = Decoder(self), [], [], True
        for i, token in enumerate(ids):
            if is_whole:
                texts.append("")
                starts.append(i)
            texts[-1] += reader.push(token)
            is_whole = not reader.utf8.getstate()[0]
        return texts, np.array(starts, int)

    @cached_property
    def pieces(self) -> list[bytes]:
        """The UTF-8 bytes of each token."""
        names = [str(self.inner.id_to_token(token)) for token in range(1, self.size)]
        if self.kind == "bpe":
            byte_of = byte_alphabet()
            return [b"", *(bytes(byte_of[letter] for letter in name) for name in names)]
        if self.kind == "char":
            return [b"", *(bytes([i]) for i in range(256)), *(n.encode() for n in names[256:])]
        return [b"", *(name.encode() for name in names)]

    @cached_property
    def lengths(self) -> np.ndarray:
        """How many characters begin in each token. An item's end counts as one."""
        lengths = np.array([sum(byte & 0xC0 != 0x80 for byte in piece) for piece in self.pieces])
        lengths[self.eos] = 1
        return lengths

    @cached_property
    def merges(self) -> list[list[str]]:
        """The pairs of token names that BPE joins, in the order that it tries them."""
        return json.loads(self.to_json())["model"].get("merges", [])

    @cached_property
    def halves(self) -> np.ndarray:
        """(size, 2): the tokens that each was merged from, or itself and -1.

        A token that is a single character is left whole, whatever its bytes.
        """
        halves = np.stack([np.arange(self.size), np.full(self.size, -1)], axis=1)
        ids = self.inner.get_vocab()
        for left, right in self.merges:
            if self.lengths[merged := ids[left + right]] > 1:
                halves[merged] = ids[left], ids[right]
        return halves

    def writable(self, alphabet: str) -> list[bool]:
        """Which tokens a model may write: no marker, and no byte that the alphabet lacks."""
        if self.kind == "word":
            return [False, self.size == 2, *[True] * (self.size - 2)]
        # A character vocabulary spells with bytes only what it has no entry for.
        whole = set(self.pieces) if self.kind == "char" else set()
        letters = [letter.encode() for letter in alphabet]
        spelt = {bytes([byte]) for letter in letters if letter not in whole for byte in letter}
        used = spelt.union(letters)
        return [len(piece) > 1 or piece in used for piece in self.pieces]

    @property
    def unknown(self) -> int | None:
        """The id that stands for every word outside a word vocabulary."""
        return self.inner.token_to_id(UNKNOWN) if self.kind == "word" else None


class Decoder:
    """Turns ids into text one at a time, holding back a character until its last byte comes."""

    def __init__(self, tokenizer: Tokenizer, before: str = "") -> None:
        self.pieces, self.spaced = tokenizer.pieces, tokenizer.kind == "word"
        self.utf8 = codecs.getincrementaldecoder("utf-8")(errors="ignore")
        self.after_word = bool(before[-1:].strip())
        self.eos, self.skips_space = tokenizer.eos, tokenizer.adds_space and not before

    def push(self, token: int) -> str:
        text = self.utf8.decode(self.pieces[token])
        if self.skips_space and text:
            text, self.skips_space = text.removeprefix(" "), False
        if not self.spaced:
            return text
        is_word = bool(text.strip())
        gap, self.after_word = " " if is_word and self.after_word else "", is_word
        return gap + text


def _byte_level() -> tokenizers.Tokenizer:
    inner = tokenizers.Tokenizer(models.BPE())
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    return inner


def _bpe(texts: Sequence[str], size: int) -> tokenizers.Tokenizer:
    inner = _byte_level()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        max_token_length=32,
        special_tokens=[EOS_TOKEN],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    chunks = [chunk for text in texts for chunk in _chunks(text, Tokenizer.seam)]
    # At random, since every nth could be only one side of pairs that alternate.
    wanted = np.clip(BPE_SAMPLE_PER_TOKEN * size, BPE_SAMPLE / 5, BPE_SAMPLE)
    sampled = np.random.default_rng(0).random(len(chunks)) * sum(map(len, texts)) < wanted
    inner.train_from_iterator(compress(chunks, sampled), trainer)
    return inner


def _characters(texts: Sequence[str], size: int) -> tokenizers.Tokenizer:
    counts = np.bincount(code_points("".join(texts)))
    commonest = np.argsort(-counts[128:], kind="stable")[: np.count_nonzero(counts[128:])] + 128
    # An ASCII character is its own byte, so only the others need entries.
    letters = map(chr, commonest[: max(0, size - FIRST_LEARNED)])
    names = [EOS_TOKEN, *(f"<0x{byte:02X}>" for byte in range(256)), *letters]
    vocabulary = {name: token for token, name in enumerate(names)}
    inner = tokenizers.Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    inner.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    inner.add_special_tokens([EOS_TOKEN])
    return inner


def _words(texts: Sequence[str], size: int) -> tokenizers.Tokenizer:
    counts = Counter(word for text in texts for word in re.findall(WORD, text))
    # Words seen once stand in for unseen ones, unless the text has its own marker for those.
    rarest = 1 if counts.pop(UNKNOWN, 0) else 2
    words = [word for word, count in counts.most_common(size - 2) if count >= rarest]
    vocabulary = {name: token for token, name in enumerate([EOS_TOKEN, UNKNOWN, *words])}
    inner = tokenizers.Tokenizer(models.WordLevel(vocabulary, UNKNOWN))
    inner.pre_tokenizer = pre_tokenizers.Split(tokenizers.Regex(WORD), "removed", invert=True)
    return inner


def code_points(text: str) -> np.ndarray:
    """The number of each character."""
    return np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32)


def alphabet_of(texts: Sequence[str]) -> str:
    """Each character that the texts have, once."""
    return "".join(map(chr, np.flatnonzero(np.bincount(code_points("".join(texts))))))


def _chunks(text: str, seam: re.Pattern[str]) -> Iterator[str]:
    start = 0
    while len(text) - start > 2 * CHUNK:
        found = seam.search(text, start + CHUNK, start + 2 * CHUNK)
        end = found.start() if found else start + 2 * CHUNK
        yield text[start:end]
        start = end
    yield text[start:]


def byte_alphabet() -> dict[str, int]:
    """Byte-level BPE writes visible Latin-1 bytes as themselves, and the rest from U+0100 on."""
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    hidden = [byte for byte in range(256) if byte not in visible]
    return {chr(b): b for b in visible} | {chr(256 + i): b for i, b in enumerate(hidden)}
