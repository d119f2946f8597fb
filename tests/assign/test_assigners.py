from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsyolo.assign import ATSS, TSDA, AnchorGrid, MaxIoU, Targets
from rsyolo.assign.anchors import anchor_shapes
from rsyolo.boxes import rotated_iou
from tests.oracles import box, polygon, random_boxes

seeds = st.integers(0, 10**6)


def grid_of(ratios=(1,), device="cpu"):
    return AnchorGrid([(12, 16), (6, 8), (3, 4)], [8, 16, 32], anchor_shapes([4], ratios).to(device))


def in_one_image(boxes):
    zeros = torch.zeros(len(boxes), dtype=torch.long, device=boxes.device)
    return Targets(boxes, zeros, zeros)


def as_dict(found):
    return dict(zip(found.anchors.tolist(), found.objects.tolist(), strict=True))


def held(grid, boxes):
    return np.array([shapely.intersects_xy(polygon(row), *grid.boxes[:, :2].T.numpy()) for row in boxes])


@given(seeds)
def test_inside_finds_every_anchor_centred_in_a_box(seed):
    grid, boxes = grid_of((0.5, 2)), random_boxes(5, 130, seed, (1, 90))
    assert sorted(torch.stack(grid.inside(boxes), 1).tolist()) == np.argwhere(held(grid, boxes)).tolist()


@given(seeds, st.integers(1, 12))
def test_tsda_is_a_greedy_loop_over_pairs_in_order_of_iou(seed, count):
    grid, boxes = grid_of(), random_boxes(count, 90, seed, (10, 70))
    ious = rotated_iou(boxes, grid.boxes).numpy() * held(grid, boxes)
    distances = (boxes[:, None, :2] - grid.boxes[:, :2]).norm(dim=2).numpy()
    quotas, expected = np.maximum(ious.sum(1).round(), 1), {}
    pairs = sorted(np.argwhere(ious).tolist(), key=lambda p: (-round(ious[*p] * 1e4), round(distances[*p], 2), p[1]))
    for row, anchor in pairs:
        if quotas[row] and anchor not in expected:
            expected[anchor] = row
            quotas[row] -= 1
    found = as_dict(TSDA()(grid, in_one_image(boxes)))
    assert {anchor: row for anchor, row in found.items() if row in expected.values()} == expected


def test_tsda_gives_a_speck_the_nearest_free_anchor():
    grid = grid_of()
    found = as_dict(TSDA()(grid, in_one_image(torch.cat([box(21, 12, 1, 1), box(22, 12, 1, 1)]))))
    assert {row: grid.boxes[anchor, :2].tolist() for anchor, row in found.items()} == {0: [20, 12], 1: [24, 8]}


@given(seeds)
def test_max_iou_follows_its_thresholds(seed):
    grid, boxes = grid_of((0.5, 1, 2)), random_boxes(3, 100, seed, (15, 90))
    ious = rotated_iou(boxes, grid.boxes)
    found = MaxIoU(0.5, 0.2)(grid, in_one_image(boxes))
    best = ious.amax(0)
    assert set(found.ignored.tolist()) == set((best >= 0.2).nonzero()[:, 0].tolist())
    assert set(found.anchors.tolist()) >= set((best >= 0.5).nonzero()[:, 0].tolist())
    assert (best[found.anchors] < 0.5).sum() <= 3
    assert (ious[found.objects, found.anchors] < best[found.anchors] - 1e-3).sum() <= 3


@given(seeds)
def test_atss_is_the_dense_version(seed):
    grid, boxes = grid_of(), random_boxes(1, 90, seed, (20, 80))
    ious, distances = rotated_iou(boxes, grid.boxes)[0], (grid.boxes[:, :2] - boxes[:, :2]).norm(dim=1)
    near = torch.cat([level[distances[level].argsort()[:9]] for level in torch.arange(252).split([192, 48, 12])])
    good = near[(ious[near] >= ious[near].mean() + ious[near].std()) & torch.from_numpy(held(grid, boxes)[0])[near]]
    assert set(ATSS()(grid, in_one_image(boxes)).anchors.tolist()) == (
        set(good.tolist()) or {distances.argmin().item()}
    )


@pytest.mark.parametrize("assigner", [TSDA(), MaxIoU(), ATSS()], ids=lambda assigner: type(assigner).__name__)
@settings(max_examples=20)
@given(seeds, st.integers(0, 40), st.sampled_from([3, 90]))
def test_every_object_gets_anchors_of_its_own_in_its_own_image(device, assigner, seed, count, spread):
    grid, images = grid_of(device=device), torch.arange(count) % 2
    targets = Targets(random_boxes(count, spread, seed, (1, 40)), images, images).to(device)
    found = assigner(grid, targets)
    assert set(found.objects.tolist()) == set(range(count))
    assert len(found.anchors.unique()) == len(found.anchors)
    assert torch.equal(found.anchors // len(grid.boxes), targets.images[found.objects])


def test_a_speck_has_a_choice_of_anchors_if_it_counts_as_two_strides_wide():
    grid = AnchorGrid([(12, 16)], [8], anchor_shapes([3], [1]))
    speck = in_one_image(box(40, 41, 3, 3))
    assert len(TSDA()(grid, speck).anchors) == 1
    # Four anchors of 24 px are centred in a square of 16, and their IoUs add up to between 1.5 and 2.5.
    assert sorted(grid.boxes[TSDA(smallest=2)(grid, speck).anchors, :2].tolist()) == [[36, 44], [44, 44]]


def test_on_predicted_boxes_the_anchors_that_predict_best_are_taken_up_to_a_cap():
    wanted, grid = box(64, 48, 60, 40), grid_of()
    good = torch.tensor(np.flatnonzero(held(grid, wanted)[0])[:4])
    guess = replace(
        grid, predicted=lambda anchors: torch.where(torch.isin(anchors, good)[:, None], wanted, box(0, 0, 1, 1))
    )
    assert set(TSDA(predicted=1)(guess, in_one_image(wanted)).anchors.tolist()) == set(good.tolist())
    assert len(TSDA(predicted=1, most=3)(guess, in_one_image(wanted)).anchors) == 3
