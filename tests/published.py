"""Tiny models with random weights, saved as published ones are."""

import json

import tokenizers
import torch
import transformers
from conftest import CUES, names, prose
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from seqlab.pretrained.pooling import Pooling

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = {"intermediate_size": 64, "num_key_value_heads": 1, "max_position_embeddings": 64}
CAUSAL = {
    "llama": DECODER,
    "gpt2": {},  # whose matrices are transposed, and have biases
    "gemma2": DECODER | {"head_dim": 16, "final_logit_softcapping": 1.0},  # which caps its logits
    "lfm2": DECODER | {"layer_types": ["conv", "full_attention"]},
    "opt": {"ffn_dim": 64, "word_embed_proj_dim": 16},
    "mamba": {},  # which has no attention
    "openai-gpt": {},  # which has no cache
}
TEXTS = [prose(), " ".join(names()), " ".join(names()).upper(), " ".join([*CUES.values()] * 9)]


def causal_folder(folder, family="llama", spelling="bytes"):
    markers = ["<unk>", "<s>", "</s>"]
    if spelling == "bytes":
        inner = tokenizers.Tokenizer(models.BPE())
        inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        inner.decoder, more = (
            decoders.ByteLevel(),
            {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()},
        )
    else:
        inner = tokenizers.Tokenizer(models.BPE(byte_fallback=True))
        inner.pre_tokenizer, more = pre_tokenizers.Metaspace(prepend_scheme="first"), {}
        steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
        inner.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
        inner.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    trainer = trainers.BpeTrainer(
        vocab_size=360 if more else 120, special_tokens=markers, show_progress=False, **more
    )
    inner.train_from_iterator(TEXTS, trainer)
    if not more:
        saved = json.loads(inner.to_str())
        ids = saved["model"]["vocab"]
        ids |= {f"<0x{byte:02X}>": len(ids) + byte for byte in range(256)}
        inner = tokenizers.Tokenizer.from_str(json.dumps(saved))
    special = dict(zip(("unk_token", "bos_token", "eos_token"), markers, strict=True))
    sizes = (
        SIZES | CAUSAL[family] | {"vocab_size": inner.get_vocab_size(), "initializer_range": 0.2}
    )
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, bos_token_id=1, eos_token_id=2, **sizes)
    return _saved(folder, transformers.AutoModelForCausalLM.from_config(config), inner, special)


def encoder_folder(folder, pooling: Pooling | None = None):
    inner = tokenizers.Tokenizer(models.BPE(unk_token="[UNK]"))
    inner.normalizer, inner.pre_tokenizer = normalizers.NFC(), pre_tokenizers.Whitespace()
    markers = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    inner.train_from_iterator(
        TEXTS, trainers.BpeTrainer(vocab_size=300, special_tokens=markers, show_progress=False)
    )
    inner.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = dict(zip(("pad_token", "unk_token", "cls_token", "sep_token"), markers, strict=True))
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=300, intermediate_size=64, max_position_embeddings=50, **SIZES
    )
    _saved(folder, transformers.BertModel(config), inner, special)
    if pooling:
        kinds = {"": "Transformer", "1_Pooling": "Pooling"}
        files = {
            "modules.json": [
                {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
                for path, kind in kinds.items()
            ],
            "1_Pooling/config.json": {"embedding_dimension": 32, "pooling_mode": pooling.modes[0]},
            "sentence_bert_config.json": {
                "max_seq_length": pooling.max_length, "do_lower_case": pooling.lowercase
            },
            "config_sentence_transformers.json": {
                "prompts": {"a": pooling.prompt}, "default_prompt_name": "a"
            },
        }  # fmt: skip
        (folder / "1_Pooling").mkdir()
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))
    return folder


def _saved(folder, model, inner, special):
    model.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **special).save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    return folder
