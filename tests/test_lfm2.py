"""The hybrid model must remain an LFM2, so that other runtimes can run it."""

import pytest
import torch


def centred(weight, dim):
    return weight - weight.mean(dim, keepdim=True)


def lfm2_weights(network):
    shape = network.backbone.shape
    ones, head_ones = torch.ones(shape.width), torch.ones(shape.width // shape.heads)
    weights = {
        "model.embed_tokens.weight": centred(
            network.embedding(torch.arange(network.vocabulary)), 1
        ),
        "model.embedding_norm.weight": ones,
        "lm_head.weight": network.logits(torch.eye(shape.width)).T,
    }
    for i, block in enumerate(network.backbone.blocks):
        mixer, feedforward = block.mixer, block.feedforward
        layer = {
            "operator_norm": ones,
            "ffn_norm": ones,
            "feed_forward.w1": feedforward.gate.weight,
            "feed_forward.w3": feedforward.up.weight,
            "feed_forward.w2": centred(feedforward.out.weight, 0),
        }
        if i % 2 == 0:
            layer["conv.in_proj"] = mixer.project.weight
            layer["conv.conv"] = mixer.kernel[:, None]
            layer["conv.out_proj"] = centred(mixer.out.weight, 0)
        else:
            q, k, v = mixer.qkv.weight.unflatten(0, (3, shape.heads, -1))
            layer["self_attn.q_proj"] = centred(q, 1).flatten(0, 1)
            layer["self_attn.k_proj"] = centred(k, 1).flatten(0, 1)
            layer["self_attn.v_proj"] = v.flatten(0, 1)
            layer["self_attn.q_layernorm"] = layer["self_attn.k_layernorm"] = head_ones
            layer["self_attn.out_proj"] = centred(mixer.out.weight, 0)
        weights |= {f"model.layers.{i}.{name}.weight": w for name, w in layer.items()}
    return weights


@torch.no_grad()
def test_a_trained_hybrid_gives_the_logits_of_transformers_lfm2(writer):
    transformers = pytest.importorskip("transformers")
    shape, size = writer.plan.shape, writer.tokenizer.size
    config = transformers.Lfm2Config(
        vocab_size=size, hidden_size=shape.width, intermediate_size=shape.hidden,
        num_hidden_layers=2, layer_types=["conv", "full_attention"], block_auto_adjust_ff_dim=False,
        num_attention_heads=shape.heads, num_key_value_heads=shape.heads, norm_eps=1e-5,
        rope_parameters={"rope_type": "default", "rope_theta": 10_000}, tie_word_embeddings=False,
    )  # fmt: skip
    lfm2 = transformers.Lfm2ForCausalLM(config).eval()
    lfm2.load_state_dict(lfm2_weights(writer.module))
    tokens = torch.randint(size, (2, shape.context))
    torch.testing.assert_close(lfm2(tokens).logits, writer.module(tokens)[0], atol=1e-4, rtol=0)
