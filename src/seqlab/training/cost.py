"""What work costs, so that a run can be planned to fit its budget.

The rates are nominal: they were timed once, on the benchmarks' data, on hardware of speed 1 (two
Zen 5 cores with bf16). Under a time budget they are scaled by a measured speed, and otherwise a
plan does not depend on the clock. All are per second.
"""

from dataclasses import dataclass, field


@dataclass
class CostModel:
    # Any training
    steps: float = 25
    """Typical, to plan a run whose length is given in steps."""
    max_steps: float = 250
    """However fast the device, Python must launch each of its kernels."""
    probe_seconds: float = 0.0007
    """Not a rate: what the probe in `speed.py` takes."""
    compile_break_even: dict[str, float] = field(default_factory=lambda: {"cpu": 420, "cuda": 120})
    """Seconds of training after which compiling has paid for itself. CUDA's is a guess."""

    # Reading
    read_bytes: float = 2e8
    """Of the passes that hash and cut a large text."""
    tokenized_bytes: float = 2.6e6
    """On each core."""
    labelled_characters: float = 25e6
    """Read, deduplicated and split."""

    # Language models
    lm_parameter_tokens: float = 7.2e10
    """Parameters times tokens, in training."""
    lm_scored_parameter_tokens: float = 1.5e11
    lm_elementwise_parameters: float = 1200
    """Not a rate: the parameters' worth of other work, for each channel of each layer."""
    ensemble_overhead: float = 1.5
    """Not a rate: what a member's token costs, against that of the same network alone.
    It was fitted to whole runs in fp32."""
    lm_characters: float = 130_000
    """In training, before the size is known."""
    sampled_characters: float = 1000
    counted_characters: float = 4e6
    """By the n-gram baseline."""
    searched_characters: float = 40e6
    """Of training text, for copies."""

    # Classifiers
    classifier_characters: float = 3e5
    """In training. Scoring is about four times as fast."""
    classifier_tokens: float = 2.7e5
    """In training, at width 64 with one layer."""
    hashed_ngrams: float = 25e6
    svm_ngrams: float = 20e6
    """Fitted, for each class."""
    cached_ngrams: float = 15e6
    """Not a rate: so many outgrow the CPU's caches, and take twice as long each."""

    # Published models
    pretrained_parameter_tokens: float = 3e11
    """Parameters times tokens, in a forward pass."""
    pretrained_fp32_share: float = 0.5
    """Not a rate: on a CPU, so large a model loses twice what a small one does without bf16."""
    adapter_passes: float = 1.9
    matrix_passes: float = 2.6
    """Not rates: the forward passes' worth of work that tuning a layer adds."""
    pretrained_sampled_parameters: float = 7e9
    """Parameters times steps of sampling."""
    pretrained_startup: float = 3
    """Not a rate: the seconds to import transformers and load a model."""

    # Translators
    seq2seq_parameter_tokens: float = 3.6e10
    """In training."""
    seq2seq_characters: float = 150_000
    """Of targets in training, before the size is known."""
    beam_search_forward_passes: float = 22
    """Not a rate: what searching for a token and scoring it costs."""
    neighbours: float = 50_000
    """Training pairs that the nearest-example baseline indexes."""

    # Forecasters
    backtested_windows: float = 60_000
    backtested_values: float = 2e6
    smoothed_series: float = 200
    """Fitted by ETS and Theta."""


COST = CostModel()
