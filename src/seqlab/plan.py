"""The resolved plan of a run: every choice that the settings left open, made."""

from dataclasses import dataclass
from typing import Self

from seqlab.errors import SeqlabError


@dataclass(frozen=True, kw_only=True)
class Shape:
    """What a backbone is built from."""

    model: str
    width: int
    """Size of each input vector."""
    hidden: int
    """Size of the feed-forward layer, or of the recurrent state."""
    layers: int = 1
    heads: int = 1
    context: int = 128
    """The most positions that one training example has."""
    dropout: float = 0.0
    causal: bool = True
    """Whether a position sees only those before it."""
    memory: int = 0
    """Width of the encoder output that this backbone reads; 0 where there is none."""
    attend: bool = True
    """Whether a recurrent decoder attends to that output, or has only its summary."""
    zero_init: bool = False
    """Start residual branches at zero, so that each block begins as the identity."""
    positions: float = 0.0
    """The amplitude of the sinusoidal positions that a hybrid adds to its input."""
    members: int = 1
    """How many networks share the width, as a packed ensemble."""

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise SeqlabError(
                f"--width {self.width} cannot be divided among {self.heads} heads. "
                "Choose a width that is a multiple of --heads."
            )


@dataclass(frozen=True, kw_only=True)
class Optimization:
    """How the weights are updated. The defaults are the tuned recipe's."""

    muon: bool = True
    """Muon for the backbone's matrices; otherwise AdamW for everything."""
    lr: float = 0.02
    """Peak learning rate of the backbone's matrices."""
    embedding_lr: float = 0.04
    other_lr: float = 0.004
    """Peak learning rate of heads, biases, gains and small kernels."""
    momentum: float = 0.92
    normuon: bool = False
    """Whether Muon normalises the update of each row (NorMuon)."""
    squares: bool = False
    """Whether Muon takes each matrix as the square blocks that it can be cut into."""
    subword_lr: float = 0.0
    """The learning rate of updates that tokens share by subword, as a share of their own."""
    betas: tuple[float, float] = (0.8, 0.99)
    weight_decay: float = 0.1
    clip: float | None = None
    warmup: int = 20
    """Steps of linear warm-up."""
    cooldown: float = 0.8
    """The final share of the run, over which the learning rate decays linearly to zero."""

    @classmethod
    def adam(cls, lr: float, weight_decay: float = 0.0, clip: float | None = None) -> Self:
        """`torch.optim.AdamW` with its default betas, at a constant rate."""
        return cls(
            muon=False, lr=lr, embedding_lr=lr, other_lr=lr, betas=(0.9, 0.999),
            weight_decay=weight_decay, clip=clip, warmup=0, cooldown=0.0,
        )  # fmt: skip


@dataclass(frozen=True)
class Origin:
    """Which published model a run started from."""

    name: str
    """OWNER/MODEL on the hub, or an absolute folder."""
    revision: str
    """The hub's commit, or a hash of the folder's weights."""
    license: str | None


@dataclass(frozen=True)
class Tuning:
    """What is trained of a published model."""

    layers: int = 0
    """So many of its last ones."""
    rank: int = 0
    """Of each matrix's adapter; or 0, to train the whole matrix."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A network's shape, its optimizer and the length of its training."""

    shape: Shape
    optimization: Optimization
    batch: int
    """Examples in a step; batches of like length hold this many on average."""
    steps: int
    """The length of the run. Under a time budget, the point past which nothing is gained."""
    tied: float = 0.0
    """How much of each token's embedding is added to its row of the output layer."""
    calibrated: bool = False
    """Whether a generator's temperature is fitted to the held-out text."""
    bpe_dropout: float = 0.0
    """Probability that a token is shown in training as the two that it was merged from."""
    bpe_dropout_fades: bool = False
    """Whether that stops before the end, so that the model stops expecting such tokens."""
    token_dropout: float = 0.0
    """Probability that an input token's embedding is zeroed in training."""
    mixup: float = 0.0
    """Probability that a forecast's window is mixed with another, and perhaps negated."""
    refit: float = 0.0
    """The last share of the run, which goes on from the best weights with no rows held out."""
    label_smoothing: float = 0.0
    decoder_layers: int | None = None
    """A translator's, where they are not as many as its encoder's."""
    only_tokens: tuple[int, ...] = ()
    """If not empty, the only tokens that the network has weights for."""
    compile: bool = False
    origin: Origin | None = None
    tuning: Tuning = Tuning()
    """These two are for a run that starts from a published model."""
