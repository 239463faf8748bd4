"""Properties that every backbone must have."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from seqlab import models
from seqlab.kernels import scans
from seqlab.kernels.convolution import depthwise_conv
from seqlab.kernels.cross_entropy import linear_cross_entropy
from seqlab.kernels.dropout import Dropout
from seqlab.models.base import Memory, select
from seqlab.models.gpt import Attention, Head, MultiHeadAttention
from seqlab.models.kv_cache import KVCache
from seqlab.models.recurrent import GRUCell, LSTMCell, RNNCell
from seqlab.models.tcn import DilatedConv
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
    for step in range(plan.steps):
        net.loss(tokens).backward()
        optimizer.step(min(1.0, 2 * (1 - step / plan.steps)))
    assert net.loss(tokens) < 0.05
    assert torch.equal(net(tokens[:, :-1])[0].argmax(-1), tokens[:, 1:])


def assert_same_values_and_gradients(ours, theirs, inputs):
    close(ours, theirs)
    weights = torch.randn_like(ours)
    gradients = (torch.autograd.grad(y, inputs, weights, retain_graph=True) for y in (ours, theirs))
    close(*gradients, atol=1e-4, rtol=1e-4)


CELLS = {RNNCell: nn.RNNCell, GRUCell: nn.GRUCell, LSTMCell: nn.LSTMCell}


def cell_and_inputs(kind):
    cell, x = kind(5, 7), torch.randn(3, 9, 5, requires_grad=True)
    state = tuple(torch.randn(3, 7, requires_grad=True) for _ in range(cell.state_size))
    return cell, x, state, [x, *state, *cell.parameters()]


@pytest.mark.parametrize("kind", CELLS)
def test_a_cells_equations_agree_with_torch(kind):
    cell, x, state, inputs = cell_and_inputs(kind)
    given = x[:, 0], state if kind is LSTMCell else state[0]
    theirs = torch.func.functional_call(CELLS[kind](5, 7), dict(cell.named_parameters()), given)
    theirs = torch.cat(theirs) if kind is LSTMCell else theirs
    assert_same_values_and_gradients(torch.cat(cell(x[:, 0], state)), theirs, inputs)


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize("fast", [scans.scan, scans._fused], ids=["as on a CPU", "as on a GPU"])
def test_a_scan_agrees_with_its_cell(kind, fast):
    cell, x, state, inputs = cell_and_inputs(kind)
    outputs, last = fast(cell.kind, x, state, list(cell.parameters()))
    plain = [(state := cell(position, state))[0] for position in x.unbind(1)]
    assert_same_values_and_gradients(outputs, torch.stack(plain, dim=1), inputs)
    close(last, state)


@pytest.mark.parametrize("name", ["rnn", "gru", "lstm"])
def test_decoding_runs_the_cell_itself(name):
    net, calls = backbone(name, layers=1), []
    net.layers[0].cell.register_forward_hook(lambda *_: calls.append(1))
    net(torch.randn(2, 1, 16), net(torch.randn(2, 5, 16))[1])
    assert calls == [1]


def test_multi_head_attention_is_its_heads_side_by_side():
    fused, x = MultiHeadAttention(shape_of("gpt")), torch.randn(2, 6, 16, requires_grad=True)
    names = "query.weight", "key.weight", "value.weight"
    heads = [
        torch.func.functional_call(
            Head(16, 8, True), dict(zip(names, qkv, strict=True)), (x, None, None)
        )[0]
        for qkv in fused.qkv.weight.unflatten(0, (3, 2, 8)).unbind(1)
    ]
    plain = fused.out(torch.cat(heads, dim=-1))
    assert_same_values_and_gradients(fused(x, None, None)[0], plain, [x, *fused.parameters()])


@torch.inference_mode()
def test_a_kv_cache_grows_in_place_and_can_still_be_branched():
    past, new = torch.randn(100, 2, 30, 32), torch.randn(3, 100, 2, 1, 32)
    trunk = KVCache(past, -past).append(new[0], -new[0])
    branches = [trunk.append(last, -last) for last in new[1:]]
    assert branches[0].keys.data_ptr() == trunk.keys.data_ptr()
    for branch, last in zip(branches, new[1:], strict=True):
        expected = torch.cat([past, new[0], last], dim=2)
        assert torch.equal(branch.keys, expected) and torch.equal(branch.values, -expected)


def test_the_depthwise_convolution_is_a_weighted_sum_of_neighbours():
    x, kernel = inputs = [torch.randn(*size, requires_grad=True) for size in [(2, 9, 4), (4, 3)]]
    plain = sum(x[:, i : i + 7] * kernel[:, i] for i in range(3))
    assert_same_values_and_gradients(depthwise_conv(x, kernel), plain, inputs)


def test_a_transformer_block_agrees_with_torch():
    block = Transformer(shape_of("transformer", dropout=0)).blocks[0]
    theirs = nn.TransformerEncoderLayer(16, 2, 24, 0.0, "gelu", batch_first=True)
    homes = {
        "self_attn.in_proj_": block.attn.qkv, "self_attn.out_proj.": block.attn.out,
        "linear1.": block.mlp.up, "linear2.": block.mlp.out,
        "norm1.": block.norm1, "norm2.": block.norm2,
    }  # fmt: skip
    weights = {at + name: p for at, layer in homes.items() for name, p in layer.named_parameters()}
    x, future = torch.randn(2, 6, 16, requires_grad=True), torch.ones(6, 6).triu(1).bool()
    expected = torch.func.functional_call(theirs, weights, (x, future))
    assert_same_values_and_gradients(
        block(x, None, None, None)[0], expected, [x, *weights.values()]
    )


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("queries", [5, 2, 1])
def test_fused_attention_agrees_with_the_softmax(causal, queries):
    q, k, v = inputs = [torch.randn(2, 2, n, 4, requires_grad=True) for n in (queries, 5, 5)]
    attention, mask = Attention(causal), torch.arange(5) < torch.tensor([[5], [3]])
    plain = attention.weights(q, k, mask) @ v
    assert_same_values_and_gradients(attention(q, k, v, mask), plain, inputs)


def test_the_dilated_convolution_agrees_with_torch():
    conv, x = DilatedConv(shape_of("tcn"), dilation=2), torch.randn(2, 9, 16, requires_grad=True)
    kernel = conv.linear.weight.unflatten(1, (3, 16)).mT
    expected = F.conv1d(F.pad(x.mT, (4, 0)), kernel, conv.linear.bias, dilation=2).mT
    assert_same_values_and_gradients(conv(x, None, None)[0], expected, [x, *conv.parameters()])


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_fused_loss_agrees_with_torch(smoothing, monkeypatch):
    monkeypatch.setattr(
        "seqlab.kernels.cross_entropy.LOGITS_AT_ONCE", 1
    )  # so that there are two slices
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
    assert not torch.equal(first.attn.qkv.weight, second.attn.qkv.weight)
