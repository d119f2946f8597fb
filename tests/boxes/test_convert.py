import math

import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from ultralytics.utils.ops import xywhr2xyxyxyxy

from rsyolo.boxes import (
    canonical,
    decode,
    enclosing_box,
    encode,
    from_corners,
    from_phases,
    paired_iou,
    to_corners,
    to_hulls,
)
from tests.oracles import box, polygon, random_boxes

BOXES = random_boxes(200, 500, seed=0).double()


def same_rectangles(a, b):
    return bool((paired_iou(a, b) > 1 - 1e-9).all())


def test_a_positive_angle_turns_clockwise_on_screen():
    expected = torch.tensor([[[12.0, 10], [12, 30], [8, 30], [8, 10]]])
    torch.testing.assert_close(to_corners(box(10, 20, 20, 4, degrees=90)), expected)


def test_the_convention_is_that_of_ultralytics():
    torch.testing.assert_close(to_corners(BOXES).sort(1).values, xywhr2xyxyxyxy(BOXES).sort(1).values)


def test_canonical_boxes_have_the_long_edge_first_and_the_angle_in_range():
    edge_cases = [[0, 0, 2, 1, angle] for angle in (-math.pi / 4, 3 * math.pi / 4, -math.pi / 4 - 1e-16)]
    boxes = torch.cat([BOXES, torch.tensor(edge_cases, dtype=torch.float64)])
    tidy = canonical(boxes)
    assert same_rectangles(tidy, boxes)
    assert (tidy[:, 2] >= tidy[:, 3]).all()
    assert ((tidy[:, 4] >= -math.pi / 4) & (tidy[:, 4] < 3 * math.pi / 4)).all()


@given(st.permutations(range(4)))
def test_corners_in_any_order_give_the_box_back(order):
    torch.testing.assert_close(from_corners(to_corners(BOXES)[:, order]), canonical(BOXES))


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=4, max_size=9))
def test_rectangles_around_points_have_the_least_area(points):
    four, every = torch.tensor(points[:4]).double() + 50_000, torch.tensor(points).double() + 50_000
    for corners, found in ((four, from_corners(four)), (every, enclosing_box(every))):
        cloud = shapely.multipoints(corners.numpy() - 50_000)
        assert (found[2] * found[3]).item() == pytest.approx(shapely.oriented_envelope(cloud).area, abs=0.01)
        assert polygon(found + torch.tensor([-50_000, -50_000, 0.01, 0.01, 0])).covers(cloud)


def test_hulls_are_the_bounds():
    torch.testing.assert_close(
        to_hulls(BOXES), torch.tensor([polygon(row).bounds for row in BOXES], dtype=torch.float64)
    )


def test_offsets_give_the_box_back_by_a_turn_of_at_most_45_degrees():
    offsets = encode(BOXES, BOXES.flip(0))
    assert same_rectangles(decode(offsets, BOXES.flip(0)), BOXES)
    assert offsets[:, 4].abs().max() <= math.pi / 4


@pytest.mark.parametrize("ratio", [1, 1.2, 8])
def test_phases_that_turn_smoothly_give_a_box_at_every_angle(ratio):
    angle, stretch = torch.linspace(-4, 4, 1001).double(), math.log(ratio)
    zero, one = torch.zeros_like(angle), torch.ones_like(angle)
    phases = [stretch * (2 * angle).cos(), stretch * (2 * angle).sin(), (4 * angle).cos() - 0.1, (4 * angle).sin()]
    boxes = decode(from_phases(torch.stack([zero, zero, zero, *phases], 1)), box(0, 0, 1, 1).double())
    assert same_rectangles(boxes, torch.stack([zero, zero, one * ratio**0.5, one / ratio**0.5, angle], 1))
