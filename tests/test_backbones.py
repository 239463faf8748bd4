"""Properties that every backbone must have."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from seqlab import models
from seqlab.models.attention import Attend
from seqlab.models.base import Memory, select
from seqlab.models.dropout import Dropout
from seqlab.models.recurrent import Cells
from seqlab.models.tcn import DilatedConv
from seqlab.models.tokens import linear_cross_entropy
from seqlab.models.transformer import Transformer
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.generate.network import LanguageModel
from seqlab.training.optimizer import Optimizer

every_backbone = pytest.mark.parametrize("name", models.BUILT_IN)
close = torch.testing.assert_close


def shape_of(name, **changes):
    sizes = {"width": 16, "hidden": 24, "layers": 2, "heads": 2, "context": 12, "dropout": 0.1}
    return Shape(model=name, **sizes | changes)


def backbone(name, **changes):
    torch.manual_seed(0)
    return models.build(shape_of(name, **changes)).eval()


@every_backbone
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_future_never_changes_the_past(name, dtype):
    net, x = backbone(name), torch.randn(2, 12, 16).to(dtype)
    changed = torch.cat([x[:, :7], torch.randn(2, 5, 16).to(dtype)], dim=1)
    if dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("this CPU has no bf16")
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        before, after = net(x)[0], net(changed)[0]
    assert torch.equal(before[:, :7], after[:, :7])
    assert not torch.allclose(before[:, 7:], after[:, 7:])


@every_backbone
@settings(max_examples=8)
@given(sizes=st.lists(st.integers(1, 3), min_size=2, max_size=4))
def test_decoding_in_pieces_equals_the_full_pass(name, sizes):
    net, x = backbone(name), torch.randn(3, sum(sizes), 16)
    state, pieces = None, []
    for piece in x.split(sizes, dim=1):
        y, state = net(piece, state)
        pieces.append(y)
    close(torch.cat(pieces, dim=1), net(x)[0])


@pytest.mark.parametrize("name", ["rnn", "gru", "lstm", "transformer", "hybrid"])
def test_a_decoder_continues_from_a_reordered_state(name):
    net, x = backbone(name, memory=10), torch.randn(3, 6, 16)
    memory = Memory(torch.randn(3, 5, 10), torch.arange(5) < torch.tensor([[5], [2], [3]]))
    rows = torch.tensor([2, 2, 0, 1])
    state = select(net(x[:, :5], memory=memory)[1], rows)
    last, _ = net(x[rows, 5:], state, memory=Memory(*select(memory, rows)))
    close(last, net(x, memory=memory)[0][rows, 5:])


@every_backbone
@pytest.mark.parametrize("causal", [True, False])
def test_padding_and_batch_mates_change_nothing(name, causal):
    net, x, lengths = backbone(name, causal=causal), torch.randn(3, 9, 16), [9, 4, 1]
    together, _ = net(x, mask=torch.arange(9) < torch.tensor(lengths)[:, None])
    for row, length in enumerate(lengths):
        close(together[row, :length], net(x[row : row + 1, :length])[0][0])


@every_backbone
def test_a_tiny_set_is_memorised(name):
    torch.manual_seed(0)
    # Only a model with context can tell what follows the 2 that both rows have.
    rows = [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]] if name == "bigram" else [[0, 1, 2, 3], [4, 5, 2, 6]]
    tokens, rates = (
        torch.tensor(rows),
        Optimization(other_lr=0.02, embedding_lr=0.1, weight_decay=0),
    )
    plan = Plan(shape=shape_of(name, dropout=0), optimization=rates, batch=2, steps=80)
    net = LanguageModel(plan, 10)
    optimizer = Optimizer(net, rates, torch.float32)
    for _ in range(plan.steps):
        net.loss(tokens).backward()
        optimizer.step(1.0)
    assert net.loss(tokens) < 0.05
    assert torch.equal(net(tokens[:, :-1])[0].argmax(-1), tokens[:, 1:])


def assert_same_values_and_gradients(ours, theirs, inputs):
    close(ours, theirs)
    weights = torch.randn_like(ours)
    gradients = (torch.autograd.grad(y, inputs, weights, retain_graph=True) for y in (ours, theirs))
    close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU])
def test_scans_agree_with_torch(kind):
    cells = Cells(kind, 5, 7)
    x, h = torch.randn(3, 9, 5, requires_grad=True), torch.randn(3, 7, requires_grad=True)
    inputs = [x, h, *cells.parameters()]
    assert_same_values_and_gradients(cells(x, h)[0], cells.rnn(x, h[None])[0], inputs)


def test_a_transformer_block_agrees_with_torch():
    block = Transformer(shape_of("transformer", dropout=0)).blocks[0]
    theirs = nn.TransformerEncoderLayer(16, 2, 24, 0.0, "gelu", batch_first=True)
    homes = {
        "self_attn.in_proj_": block.mixer.qkv, "self_attn.out_proj.": block.mixer.out,
        "linear1.": block.feedforward.up, "linear2.": block.feedforward.out,
        "norm1.": block.around_mixer.norm, "norm2.": block.around_feedforward.norm,
    }  # fmt: skip
    weights = {at + name: p for at, layer in homes.items() for name, p in layer.named_parameters()}
    x, future = torch.randn(2, 6, 16, requires_grad=True), torch.ones(6, 6).triu(1).bool()
    expected = torch.func.functional_call(theirs, weights, (x, future))
    assert_same_values_and_gradients(
        block(x, None, None, None)[0], expected, [x, *weights.values()]
    )


@pytest.mark.parametrize("causal", [True, False])
def test_attention_weights_agree_with_torch(causal):
    q, k, v = inputs = [torch.randn(2, 2, 5, 4, requires_grad=True) for _ in range(3)]
    expected = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
    assert_same_values_and_gradients(Attend(causal).weights(q, k, None) @ v, expected, inputs)


def test_the_dilated_convolution_agrees_with_torch():
    conv, x = DilatedConv(shape_of("tcn"), dilation=2), torch.randn(2, 9, 16, requires_grad=True)
    kernel = conv.linear.weight.unflatten(1, (3, 16)).mT
    expected = F.conv1d(F.pad(x.mT, (4, 0)), kernel, conv.linear.bias, dilation=2).mT
    assert_same_values_and_gradients(conv(x, None, None)[0], expected, [x, *conv.parameters()])


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_fused_loss_agrees_with_torch(smoothing, monkeypatch):
    monkeypatch.setattr("seqlab.models.tokens.LOGITS_AT_ONCE", 1)  # so that there are two slices
    head, x = nn.Linear(8, 11), torch.randn(4, 200, 8, requires_grad=True)
    targets, inputs = torch.randint(-1, 11, (4, 200)), [x, *head.parameters()]
    ours = linear_cross_entropy(x, head.weight, head.bias, targets, smoothing)
    close(ours, F.cross_entropy(head(x).mT, targets, ignore_index=-1))
    theirs = F.cross_entropy(head(x).mT, targets, ignore_index=-1, label_smoothing=smoothing)
    close(torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs))


def test_adam_agrees_with_torch():
    ours, theirs, x = nn.Linear(4, 3), nn.Linear(4, 3), torch.randn(5, 4)
    theirs.load_state_dict(ours.state_dict())
    optimizer = Optimizer(ours, Optimization.adam(0.01, 0.1), torch.float32)
    reference = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.1)
    for _ in range(5):
        (ours(x).square().sum() + theirs(x).square().sum()).backward()
        optimizer.step(1.0)
        reference.step()
        reference.zero_grad()
    close(ours.state_dict(), theirs.state_dict())


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropout, x = Dropout(0.25), torch.ones(200, 500)
    first, second = dropout(x), dropout(x)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.25**2, abs=0.01)
    assert dropout.eval()(x) is x


def test_transformer_layers_start_different():
    first, second = Transformer(shape_of("transformer")).blocks
    assert not torch.equal(first.mixer.qkv.weight, second.mixer.qkv.weight)
