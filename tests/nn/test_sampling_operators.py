import math

import pytest
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st

from rsyolo.boxes import to_hulls
from rsyolo.nn import bilinear
from rsyolo.nn.deform import DeformConv, deform_conv
from rsyolo.nn.roi_align import roi_align, roi_levels
from tests.oracles import box, random_boxes


@pytest.fixture(params=["trained", "exported"], autouse=True, scope="module")
def method(request):
    """Each test runs on both ways of sampling."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "exported":
            patch.setattr(bilinear, "_by_embedding_bag", bilinear._by_grid_sample)
        yield


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def assert_same_values_and_gradients(given, expected, inputs):
    torch.testing.assert_close(given.cpu(), expected)
    weights = noise(*expected.shape, seed=9)
    gradients = (
        torch.autograd.grad(output, inputs, weights, materialize_grads=True) for output in (given.cpu(), expected)
    )
    torch.testing.assert_close(*gradients)


def read(level, x, y):
    _, height, width = level.shape
    if not (-1 <= x <= width and -1 <= y <= height):
        return level[:, 0, 0] * 0
    x, y = min(max(x, 0), width - 1), min(max(y, 0), height - 1)
    cells = [(row, column) for row in (int(y), int(y) + 1) for column in (int(x), int(x) + 1)]
    return sum(level[:, r, c] * (1 - abs(y - r)) * (1 - abs(x - c)) for r, c in cells if r < height and c < width)


def slow_roi_align(maps, strides, roi, size, sensitive):
    x, y, w, h, angle = roi.tolist()
    number = min(max(math.floor(math.log2(math.sqrt(w * h) / 56)), 0), len(maps) - 1)
    bins = []
    for row in range(size):
        for column in range(size):
            total = 0
            for down in (0.25, 0.75):
                for right in (0.25, 0.75):
                    u, v = ((column + right) / size - 0.5) * w, ((row + down) / size - 0.5) * h
                    px, py = (
                        x + u * math.cos(angle) - v * math.sin(angle),
                        y + u * math.sin(angle) + v * math.cos(angle),
                    )
                    total = total + read(maps[number], px / strides[number] - 0.5, py / strides[number] - 0.5) / 4
            bins.append(total.view(size * size, -1)[len(bins)] if sensitive else total)
    return torch.stack(bins).view(size, size, -1)


@pytest.mark.parametrize("sensitive", [False, True], ids=["plain", "position-sensitive"])
@pytest.mark.parametrize("turn", [0, 1], ids=["horizontal", "rotated"])
@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_roi_align_over_a_pyramid_matches_a_slow_loop(device, sensitive, turn, seed):
    strides = [16, 32, 64]
    maps = [noise(2, 18, 256 // stride, 320 // stride, seed=stride).requires_grad_() for stride in strides]
    rois = (random_boxes(8, 280, seed, (20, 330)).double() * torch.tensor([1, 1, 1, 1, turn])).view(2, 4, 5)
    ours = roi_align([level.to(device) for level in maps], strides, rois.to(device), 3, position_sensitive=sensitive)
    slow = [slow_roi_align([m[i] for m in maps], strides, roi, 3, sensitive) for i in range(2) for roi in rois[i]]
    assert_same_values_and_gradients(ours.flatten(0, 1), torch.stack(slow), maps)


def test_at_angle_0_roi_align_is_torchvisions():
    level, rois = (
        noise(1, 98, 20, 24).requires_grad_(),
        random_boxes(30, 90, seed=0).double() * torch.tensor([1, 1, 1, 1, 0]),
    )
    plain = torchvision.ops.roi_align(level, [to_hulls(rois)], 7, 1 / 4, 2, aligned=True)
    assert_same_values_and_gradients(roi_align([level], [4], rois[None])[0].permute(0, 3, 1, 2), plain, [level])
    # torchvision orders the channels by output first, and we by bin.
    theirs = level.unflatten(1, (49, 2)).transpose(1, 2).flatten(1, 2)
    sensitive = torchvision.ops.ps_roi_align(theirs, [to_hulls(rois)], 7, 1 / 4, 2)
    ours = roi_align([level], [4], rois[None], position_sensitive=True)[0].permute(0, 3, 1, 2)
    assert_same_values_and_gradients(ours, sensitive, [level])


@pytest.mark.parametrize("sensitive", [False, True])
def test_turning_the_picture_and_the_roi_together_changes_nothing(sensitive):
    maps, rois = [noise(1, 49, 16, 24), noise(1, 49, 8, 12)], random_boxes(20, 130, seed=0, sides=(10, 200)).double()
    x, y, w, h, angle = rois.unbind(1)
    turned = torch.stack([128 - y, x, w, h, angle + math.pi / 2], 1)
    torch.testing.assert_close(
        roi_align([level.rot90(-1, (2, 3)) for level in maps], [8, 16], turned[None], position_sensitive=sensitive),
        roi_align(maps, [8, 16], rois[None], position_sensitive=sensitive),
    )


def test_levels_change_at_doublings_of_56():
    assert [roi_levels(box(0, 0, side, side), 4).item() for side in (1, 111, 112, 224, 5000)] == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(("stride", "offset_groups", "depthwise"), [(1, 1, False), (2, 4, False), (1, 2, True)])
def test_deformable_convolution_is_torchvisions(device, stride, offset_groups, depthwise):
    shapes = (2, 8, 9, 11), (2, offset_groups * 18, 8 // stride + 1, 10 // stride + 1), (8, 1 if depthwise else 8, 3, 3)
    features, offsets, weight = inputs = [(2 * noise(*shape)).requires_grad_() for shape in shapes]
    expected = torchvision.ops.deform_conv2d(features, offsets, weight, stride=stride, padding=1)
    assert_same_values_and_gradients(deform_conv(*(part.to(device) for part in inputs), stride), expected, inputs)


def test_a_new_deformable_convolution_is_a_plain_one():
    layer, features = DeformConv(4, 6, stride=2).double(), noise(1, 4, 8, 8)
    torch.testing.assert_close(layer(features), torch.conv2d(features, layer.weight, stride=2, padding=1))
