import copy
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from ultralytics.nn.modules import Conv

from rsyolo.nn.deployed import fused
from rsyolo.nn.onednn import PackedConv, has_onednn, pack

pytestmark = pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="needs oneDNN on x86")
SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 20), st.integers(1, 20), st.booleans())


def packed(block):
    pack(twin := fused(block))
    return twin


@given(
    kernel=st.sampled_from([1, 3, 5]),
    stride=st.integers(1, 2),
    groups=st.sampled_from([1, 2, 12]),
    dilation=st.integers(1, 2),
    act=st.sampled_from([True, False, nn.ReLU()]),
    shapes=st.lists(SHAPES, min_size=2, max_size=3),
)
@torch.no_grad()
def test_weights_packed_for_one_shape_serve_any_other(kernel, stride, groups, dilation, act, shapes):
    torch.manual_seed(0)
    block = Conv(12, 24, kernel, stride, g=groups, d=dilation, act=act).eval()
    block.bn.running_mean.normal_()
    twin = packed(block)
    assert type(twin.conv) is PackedConv
    assert twin.conv.with_silu == (act is True)
    for batch, height, width, channels_last in shapes:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        half_of_a_map = torch.randn(batch, 24, height, width).contiguous(memory_format=layout)[:, 12:]
        torch.testing.assert_close(twin(half_of_a_map), block(half_of_a_map))


def test_it_still_has_a_gradient():
    block, features = Conv(4, 8, 3).eval(), torch.randn(1, 4, 6, 6, requires_grad=True)
    torch.testing.assert_close(*(torch.autograd.grad(one(features).sum(), features) for one in (packed(block), block)))


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="needs bf16")
@torch.no_grad()
def test_it_follows_autocast_in_and_out():
    block, features = Conv(4, 8, 3).eval(), torch.randn(1, 4, 6, 6)
    twin = packed(block)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(twin(features), block(features), atol=0.02, rtol=0.02)
    torch.testing.assert_close(twin(features), block(features))


@torch.no_grad()
def test_a_network_that_has_run_can_be_copied_and_pickled():
    twin, features = packed(Conv(4, 8, 3)), torch.randn(1, 4, 6, 6)
    expected = twin(features)
    for other in (copy.deepcopy(twin), pickle.loads(pickle.dumps(twin))):
        assert torch.equal(other(features), expected)


@pytest.mark.parametrize("padding", [{"padding": "same"}, {"padding": 1, "padding_mode": "reflect"}])
@torch.no_grad()
def test_other_paddings_keep_their_meaning(padding):
    block, features = nn.Conv2d(4, 8, 3, **padding), torch.randn(1, 4, 6, 6)
    torch.testing.assert_close(packed(block)(features), block(features))
