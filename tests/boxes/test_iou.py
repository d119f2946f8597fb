import math

import pytest
import shapely
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rsyolo.boxes import paired_iou, polygon_intersection, rotated_iou
from tests.oracles import box, random_boxes, shapely_iou

angles = st.one_of(st.floats(-7, 7), st.sampled_from([0, math.pi / 4, math.pi / 2, math.pi, -math.pi / 2]))
sides = st.one_of(st.floats(0.5, 600), st.sampled_from([0, 0.01, 0.1, 1, 2000]))


@st.composite
def pairs(draw):
    origin = draw(st.sampled_from([0, 50_000]))
    x, y = (origin + draw(st.floats(-300, 300)) for _ in range(2))
    w, h, angle = draw(sides), draw(sides), draw(angles)
    cos, sin, share = math.cos(angle), math.sin(angle), draw(st.floats(0, 1))
    others = {
        "identical": (x, y, w, h, angle),
        "renamed": (x, y, h, w, angle + math.pi / 2),
        "nested": (x, y, w * share, h / 2, angle),
        "touching": (x + w * cos, y + w * sin, w, h, angle),
        "collinear": (x + share * w * cos, y + share * w * sin, w, h, angle),
        "barely turned": (x, y, w, h, angle + 1e-5 * share),
        "any": (x + share * w, y - share * h, draw(sides), draw(sides), draw(angles)),
    }
    other = others[draw(st.sampled_from(sorted(others)))]
    assume(other[2] == 0 or other[2] >= 0.005)
    return torch.tensor([[x, y, w, h, angle], other], dtype=torch.float32)


@settings(max_examples=700)
@given(pairs())
def test_agrees_with_shapely(device, pair):
    ious = rotated_iou(pair.to(device), pair.to(device)).cpu()
    assert ious[0, 1].item() == pytest.approx(shapely_iou(*pair), abs=1e-4)
    assert ious[1, 0].item() == pytest.approx(ious[0, 1].item(), abs=1e-5)
    assert ious[0, 0].item() == pytest.approx(float(pair[0, 2] * pair[0, 3] > 0))


def test_square_against_itself_turned_45_degrees():
    assert rotated_iou(box(0, 0, 40, 40), box(0, 0, 40, 40, degrees=45)).item() == pytest.approx(2**-0.5)


def test_every_cell_of_the_matrix():
    a, b = random_boxes(30, 120, seed=0), random_boxes(20, 120, seed=1)
    expected = torch.tensor([[shapely_iou(p, q) for q in b] for p in a])
    assert (expected > 0).sum() > 50
    torch.testing.assert_close(rotated_iou(a, b), expected, atol=1e-5, rtol=0)


def test_single_precision_is_enough_for_ordinary_boxes_far_from_the_origin():
    a, b = (random_boxes(400, 30, seed) + torch.tensor([50_000, 50_000, 0, 0, 0]) for seed in (0, 1))
    expected = torch.tensor([shapely_iou(p, q) for p, q in zip(a, b, strict=True)])
    torch.testing.assert_close(paired_iou(a, b), expected, atol=1e-5, rtol=0)


def test_no_boxes():
    assert rotated_iou(torch.zeros(0, 5), box(0, 0, 1, 1)).shape == (0, 1)


@pytest.mark.parametrize("bad", [torch.zeros(3, 4), box(0, 0, -1, 1), box(math.nan, 0, 1, 1)])
def test_bad_boxes_are_refused(bad):
    with pytest.raises(ValueError, match="boxes"):
        rotated_iou(bad, bad)


quadrilaterals = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=4, max_size=4).filter(
    lambda points: shapely.Polygon(points).is_valid
)


@settings(max_examples=300)
@given(quadrilaterals, quadrilaterals, st.sampled_from([0, 50_000]))
def test_any_simple_quadrilaterals_agree_with_shapely(a, b, origin):
    shared = polygon_intersection(*(torch.tensor([points], dtype=torch.float64) + origin for points in (a, b)))
    assert shared.item() == pytest.approx(shapely.Polygon(a).intersection(shapely.Polygon(b)).area, abs=1e-8)
