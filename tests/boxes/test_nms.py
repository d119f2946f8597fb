import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rsyolo.boxes import HullPairs, nms, pairs, rotated_nms, to_hulls
from tests.oracles import box, greedy_nms, random_boxes
from tests.programs import succeed

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(0, 80), st.sampled_from([5, 100, 400]), st.sampled_from([0.01, 0.3, 0.7]), st.booleans())
def test_keeps_what_a_greedy_loop_keeps(device, seed, count, spread, threshold, by_class):
    boxes, random = random_boxes(count, spread, seed), torch.Generator().manual_seed(seed)
    scores = torch.randint(20, (count,), generator=random) / 20  # with ties
    classes = torch.randint(3, (count,), generator=random) if by_class else None
    kept = rotated_nms(boxes.to(device), scores.to(device), threshold, classes.to(device) if by_class else None)
    assert kept.tolist() == greedy_nms(boxes, scores, threshold, classes)


@pytest.mark.parametrize("spread", [10, 150, 600])
def test_blocks_and_chunks_change_nothing(monkeypatch, spread):
    monkeypatch.setattr(nms, "_SMALLEST_BLOCK", 8)
    monkeypatch.setattr(nms, "_CPU_WORK", 200)
    monkeypatch.setattr(pairs, "_CHUNK", 50)
    boxes, scores = random_boxes(500, spread, seed=3), torch.rand(500, generator=torch.Generator().manual_seed(0))
    assert rotated_nms(boxes, scores, 0.3).tolist() == greedy_nms(boxes, scores, 0.3)


def test_a_suppressed_box_suppresses_nothing():
    chain = torch.cat([box(4 * step, 0, 10, 10) for step in range(5)])
    assert rotated_nms(chain, torch.tensor([5.0, 4, 3, 2, 1]), 0.3).tolist() == [0, 2, 4]


def test_a_pile_behind_scattered_boxes_is_never_compared_all_against_all(monkeypatch):
    compared, exact = [], nms.paired_iou
    monkeypatch.setattr(nms, "paired_iou", lambda a, b: compared.append(len(a)) or exact(a, b))
    boxes = torch.cat([random_boxes(10_000, 50_000, seed=0), box(-500, -500, 40, 20).repeat(20_000, 1)])
    kept = rotated_nms(boxes, -torch.arange(30_000.0), 0.3)
    assert kept[kept >= 10_000].tolist() == [10_000]
    assert sum(compared) < 500_000


@given(seeds, st.integers(0, 60), st.integers(0, 60), st.sampled_from([1, 200, 5000]))
def test_pairs_are_those_of_the_dense_matrix(seed, n, m, spread):
    a, b = (
        to_hulls(random_boxes(n, spread, seed, (1, 300))).round(),
        to_hulls(random_boxes(m, spread, seed + 1)).round(),
    )
    groups_a, groups_b = torch.arange(n) % 2, torch.arange(m) % 2

    def dense(p, q, group_p, group_q):
        return ((p[:, None, :2] < q[:, 2:]) & (q[:, :2] < p[:, None, 2:])).all(2) & (group_p[:, None] == group_q)

    def listed(found):
        return sorted(torch.stack(found.all(), 1).tolist())

    assert listed(HullPairs(a, b, groups_a, groups_b)) == dense(a, b, groups_a, groups_b).nonzero().tolist()
    assert listed(HullPairs(a, groups_a=groups_a)) == dense(a, a, groups_a, groups_a).triu(1).nonzero().tolist()


PEAK = """
import torch
from rsyolo.boxes import rotated_nms
torch.manual_seed(0)
spread = torch.rand(20_000, 5) * torch.tensor([20_000, 20_000, 40, 15, 3]) + torch.tensor([0, 0, 15, 6, 0])
noise = torch.randn(200_000, 5) * torch.tensor([2, 2, 1, 0.5, 0.05])
needles = torch.tensor([500.0, 500, 200, 4, 0]) + torch.rand(30_000, 5) * torch.tensor([1, 1, 1, 1, 3.14])
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = peak()
for boxes in (spread.repeat(10, 1) + noise, spread[:1] + noise[:30_000], needles):
    print(len(rotated_nms(boxes, torch.rand(len(boxes)))))
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read as Linux gives it")
def test_a_large_scene_and_piles_on_one_spot_take_little_memory(tmp_path):
    scene, pile, needles, peak = map(int, succeed("python", "-c", PEAK, cwd=tmp_path).split())
    assert 19_000 < scene < 30_000
    assert pile < needles < 200
    assert 0 < peak < 0.5e9
