"""A folder for transformers' `AutoModelForCausalLM` and `AutoTokenizer`, with no code in it."""

import json
from pathlib import Path

import safetensors.torch
import tokenizers
from tokenizers.processors import TemplateProcessing

from seqlab.config import Sampling
from seqlab.data.tokenizer import EOS_ID, EOS_TOKEN
from seqlab.exports import lfm2
from seqlab.models.hybrid import KERNEL_SIZE
from seqlab.models.positions import BASE
from seqlab.tasks.generate.model import Generator


def write(model: Generator, folder: Path) -> None:
    shape, sampler = model.plan.shape, model.sampler
    ends = {"bos_token_id": sampler.start, "eos_token_id": EOS_ID, "pad_token_id": EOS_ID}
    config = {
        "architectures": ["Lfm2ForCausalLM"],
        "model_type": "lfm2",
        "dtype": "float32",
        "vocab_size": model.tokenizer.size,
        "hidden_size": shape.width,
        "intermediate_size": shape.hidden,
        "block_auto_adjust_ff_dim": False,
        "num_hidden_layers": shape.layers,
        "layer_types": ["full_attention" if a else "conv" for a in lfm2.attends(model.module)],
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.heads,
        "max_position_embeddings": shape.context,
        "rope_parameters": {"rope_type": "default", "rope_theta": float(BASE)},
        "rope_theta": float(BASE),  # where transformers 4 looks for it
        "norm_eps": lfm2.EPSILON,
        "conv_L_cache": KERNEL_SIZE,
        "conv_bias": False,
        "tie_word_embeddings": False,
    }
    generation = {
        "do_sample": True,
        "temperature": Sampling().temperature,
        "top_k": 0,
        "max_length": shape.context,
        "suppress_tokens": sampler.banned,
    }
    tokenizer = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "split_special_tokens": True,  # a marker's name in a text stays text
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        "padding_side": "left",
        "eos_token": EOS_TOKEN,
        "pad_token": EOS_TOKEN,
    }
    folder.mkdir()
    files = {"config": config | ends, "generation_config": generation | ends}
    for name, content in (files | {"tokenizer_config": tokenizer}).items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n", "utf-8")
    inner = tokenizers.Tokenizer.from_str(model.tokenizer.to_json())
    if sampler.items:  # each item begins with the boundary
        inner.post_processor = TemplateProcessing(
            [EOS_TOKEN, "$A"], special_tokens=[(EOS_TOKEN, EOS_ID)]
        )
    (folder / "tokenizer.json").write_text(inner.to_str(), "utf-8")
    weights = safetensors.torch.save(lfm2.weights(model.module), {"format": "pt"})
    (folder / "model.safetensors").write_bytes(weights)
