"""One file for llama.cpp, in fp32."""

from pathlib import Path

import gguf
import torch

from seqlab.data.tokenizer import EOS_ID, FIRST_LEARNED
from seqlab.exports import lfm2
from seqlab.models.hybrid import KERNEL_SIZE
from seqlab.models.positions import BASE
from seqlab.tasks.generate.model import Generator

BOS_TOKEN = "<|start of item|>"  # llama.cpp writes nothing after a prompt that ends in a boundary
MIN_ITEM_CONTEXT = 256


def write(model: Generator, path: Path) -> None:
    shape, file = model.plan.shape, gguf.GGUFWriter(path, "lfm2")
    file.add_name(path.stem)
    file.add_file_type(gguf.LlamaFileType.ALL_F32)
    file.add_vocab_size(model.tokenizer.size + model.sampler.items)
    # llama.cpp refuses a prompt that nearly fills the context, and an item ends by itself.
    file.add_context_length(max(shape.context, MIN_ITEM_CONTEXT * model.sampler.items))
    file.add_embedding_length(shape.width)
    file.add_feed_forward_length(shape.hidden)
    file.add_block_count(shape.layers)
    file.add_head_count(shape.heads)
    # A layer with no key heads is a convolution.
    file.add_head_count_kv([shape.heads * attends for attends in lfm2.attends(model.module)])
    file.add_shortconv_l_cache(KERNEL_SIZE)
    file.add_layer_norm_rms_eps(lfm2.EPSILON)
    file.add_rope_freq_base(BASE)
    _add_tokenizer(file, model)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LFM2, shape.layers)
    weights = lfm2.weights(model.module)
    if model.sampler.items:  # `BOS_TOKEN` is read as a boundary, and is as unlikely as a bad byte
        never = model.tokenizer.pieces.index(b"\xff")
        for name, row in (("model.embed_tokens.weight", EOS_ID), ("lm_head.weight", never)):
            weights[name] = torch.cat([weights[name], weights[name][[row]]])
    for name, weight in weights.items():
        matrix = weight[:, 0] if weight.ndim == 3 else weight  # kernels are 2-D there
        file.add_tensor(str(names.get_name(name, [".weight"])), matrix.numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def _add_tokenizer(file: gguf.GGUFWriter, model: Generator) -> None:
    tokenizer = model.tokenizer
    names = [str(tokenizer.inner.id_to_token(token)) for token in range(tokenizer.size)]
    kinds = [gguf.TokenType.CONTROL, *[gguf.TokenType.NORMAL] * (tokenizer.size - 1)]
    if tokenizer.kind == "bpe":
        file.add_tokenizer_model("gpt2")
        file.add_tokenizer_pre("gpt-2")
        file.add_token_merges([" ".join(pair) for pair in tokenizer.merges])
    else:  # as SentencePiece, which spells what it lacks in bytes and writes a space as ▁
        space = tokenizer.pieces.index(b" ")
        kinds[1:FIRST_LEARNED] = [gguf.TokenType.BYTE] * 256
        names[space], kinds[space] = "▁", gguf.TokenType.NORMAL
        file.add_tokenizer_model("llama")
        file.add_add_space_prefix(False)
        file.add_unk_token_id(EOS_ID)
    if model.sampler.items:
        names, kinds = [*names, BOS_TOKEN], [*kinds, gguf.TokenType.CONTROL]
    file.add_token_list(names)
    file.add_token_types(kinds)
    file.add_bos_token_id(tokenizer.size if model.sampler.items else EOS_ID)
    file.add_eos_token_id(EOS_ID)
    file.add_add_bos_token(model.sampler.items)
