import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rsyolo.boxes import enclosing_box, rotated_iou
from rsyolo.data.placing import Placement, visible_parts
from rsyolo.errors import UserError
from rsyolo.imagery import ArrayImage, Framing, Window
from rsyolo.labels import Annotation, ClassNames, annotation_of, read_dota
from rsyolo.scene import Detections, Search, detect_scenes
from rsyolo.scene.merge import merge_tiles
from tests.oracles import box
from tests.painted import corners_of, fill


def speckled(height, width, grey=0):
    """Not of one colour, or its tiles would be skipped."""
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    pixels[..., 0] = grey
    return pixels


def detect_perfectly(objects, shape, framing, batch=3):
    """What comes of a detector that gives the visible part of every object in each tile, slivers included."""
    scale = framing.scale(shape)
    windows = iter(framing.tiles(shape, scale))

    def network(pixels):
        output = torch.zeros(len(pixels), 7, len(objects))
        for candidates, window in zip(output, windows, strict=False):
            centre = np.array([window.left + window.right, window.top + window.bottom]) / 2
            placement = Placement(
                Window(0, 0, *window.scaled_size(scale)),
                centre,
                np.diag(np.divide(window.scaled_size(scale), window.size)),
            )
            seen = visible_parts(objects, placement, framing.overlap)
            candidates[[0, 1, 2, 3, 6], : len(seen.rows)] = seen.boxes.T.float()
            candidates[4 + objects.classes[seen.rows], range(len(seen.rows))] = 0.9
        return output

    image = ArrayImage(speckled(*shape))
    ((_, found),) = detect_scenes([image], network, Search(framing, batch=batch))
    return found


def assert_each_found_once(found, objects, iou=0.9):
    assert len(found) == len(objects)
    assert rotated_iou(objects.boxes().float(), found.boxes).amax(1).min() > iou


@given(st.integers(0, 127), st.integers(0, 127), st.floats(0, 3.14), st.sampled_from([40, 110, 300]))
def test_a_row_of_moored_ships_of_any_length_comes_out_whole_wherever_the_seams_fall(dx, dy, angle, length):
    across = np.array([-np.sin(angle), np.cos(angle)])
    ships = [corners_of(*((200 + dx, 200 + dy) + across * 14 * berth), length, 12, angle) for berth in range(-2, 3)]
    objects = Annotation.of(ships, [0] * 5)
    assert_each_found_once(detect_perfectly(objects, (520, 530), Framing(128, 32)), objects)


def test_boxes_come_back_in_pixels_of_the_scene_at_any_scale():
    objects = Annotation.of([corners_of(500, 300, 200, 50, 0.4), corners_of(90, 700, 60, 30, 2)], [0, 0])
    for framing in (Framing(128, 32, resize_up_to=2000), Framing(128, 32, resize_up_to=500, typical=256)):
        assert_each_found_once(detect_perfectly(objects, (800, 1000), framing), objects, iou=0.95)


@pytest.mark.parametrize(("tile", "overlap"), [(1024, 200), (640, 128), (512, 100), (320, 64), (256, 50)])
def test_a_real_marina_comes_out_as_its_own_objects(real_data, tile, overlap):
    objects = annotation_of(read_dota(real_data / "dota/train/labelTxt/P0706.txt", ClassNames(None))).as_rectangles()
    assert len(objects) == 536
    assert_each_found_once(detect_perfectly(objects, (1182, 1111), Framing(tile, overlap)), objects, iou=0.7)


def test_nothing_caps_the_detections():
    lattice = [corners_of(x, y, 6, 4, 0) for x in range(5, 640, 8) for y in range(5, 640, 8)]
    objects = Annotation.of(lattice, [0] * 6400)
    assert len(detect_perfectly(objects, (650, 650), Framing(1024, 200))) == 6400


def test_tiles_of_several_scenes_share_a_batch_and_keep_apart():
    def network(pixels):
        candidates = torch.tensor([20.0, 20, 8, 4, 0, 0]).repeat(len(pixels), 1)
        candidates[:, 4] = pixels[:, 0, 0, 0] / 255
        return candidates[..., None]

    images = [ArrayImage(speckled(64, width, grey)) for width, grey in ((64, 255), (160, 204), (64, 0))]
    scenes = list(detect_scenes(images, network, Search(Framing(64, 16), batch=2)))
    assert [image for image, _ in scenes] == images
    assert [found.scores.tolist() for _, found in scenes] == [[1], pytest.approx([0.8] * 3), []]


def test_blank_tiles_never_reach_the_network():
    pixels, seen = np.full((64, 400, 3), 255, np.uint8), []
    pixels[3, 5] = 0

    def network(tiles):
        seen.append(len(tiles))
        return torch.zeros(len(tiles), 6, 1)

    images = [ArrayImage(pixels), ArrayImage(pixels[:, 100:])]
    assert [len(found) for _, found in detect_scenes(images, network, Search(Framing(64, 16), batch=4))] == [0, 0]
    assert seen == [1]


def test_flips_and_zooms_find_an_object_where_it_is():
    pixels, corners = np.zeros((100, 128, 3), np.uint8), corners_of(40, 30, 40, 16, 0.5)
    fill(pixels, corners, (255, 255, 255))

    def network(tiles):
        points = (tiles[0, ..., 0] > 200).nonzero().flip(1) + 0.5
        x, y, w, h, angle = enclosing_box(points).tolist()
        return torch.tensor([x, y, w, h, 0.9, angle]).view(1, 6, 1)

    search = Search(Framing(128, 16), iou=1, zooms=(1, 0.75), flips=True)
    ((_, found),) = detect_scenes([ArrayImage(pixels)], network, search)
    assert len(found) == 6
    assert rotated_iou(Annotation.of([corners], [0]).boxes().float(), found.boxes).min() > 0.85


def test_the_errors_of_a_piers_pieces_do_not_add_up():
    windows = [Window(left, 0, left + 256, 256) for left in (0, 200, 400)]
    rows = [(148, 100, 216, 16, 2), (328, 103, 256, 16, -2), (510, 99, 220, 16, 1)]
    parts = [Detections(box(*row).double(), torch.tensor([0.8]), torch.tensor([0])) for row in rows]
    assert rotated_iou(merge_tiles(parts, windows, (256, 656)).boxes, box(330, 100, 580, 16)).item() > 0.85


def test_confidence_is_three_quarters_the_mean_over_the_tiles_that_show_a_box_whole():
    windows = [Window(left, 0, left + 256, 256) for left in (0, 128)]
    both, only_left, beyond_right = box(190, 50, 20, 10), box(190, 150, 20, 10), box(60, 50, 20, 10)
    left = Detections(
        torch.cat([both, only_left, beyond_right]).double(), torch.tensor([0.9, 0.8, 0.7]), torch.zeros(3).long()
    )
    right = Detections(both.double(), torch.tensor([0.3]), torch.zeros(1).long())
    assert merge_tiles([left, right], windows, (256, 384)).scores.tolist() == pytest.approx([0.675, 0.5, 0.7])


def by_colour(pixels):
    """Two boxes on one spot in each tile, whose classes differ and whose scores are its first pixel's red."""
    candidates = torch.tensor([[20.0, 20, 8, 4, 1, 0, 0], [20.0, 20, 8, 4, 0, 0.9, 0]]).repeat(len(pixels), 1, 1)
    candidates[..., 4:6] *= pixels[:, :1, :1, 0] / 255
    return candidates.mT


class Damaged(ArrayImage):
    def _pixels(self, window, scale):
        if window.left:
            raise UserError("damaged")
        return super()._pixels(window, scale)


@given(
    st.lists(st.tuples(st.sampled_from([64, 160, 300]), st.integers(0, 255), st.integers(0, 3)), max_size=6), st.data()
)
def test_batches_and_reading_ahead_change_no_result(kinds, data):
    images = [
        (ArrayImage if kind else Damaged)(speckled(64, width, grey) * np.uint8(kind != 1))
        for width, grey, kind in kinds
    ]
    plain = Search(Framing(64, 16), agnostic=data.draw(st.booleans()))
    search = replace(plain, batch=data.draw(st.integers(1, 7)), read_ahead=data.draw(st.booleans()))
    scenes = list(detect_scenes(images, by_colour, search))
    assert [image for image, _ in scenes] == images
    for image, found in scenes:
        ((_, alone),) = detect_scenes([image], by_colour, plain)
        if isinstance(image, Damaged) and image.shape[1] > 64:
            assert isinstance(found, UserError)
        else:
            torch.testing.assert_close(vars(found), vars(alone))


def test_the_next_tiles_are_read_while_the_network_runs():
    reached = threading.Event()

    class Watched(ArrayImage):
        def _pixels(self, window, scale):
            if window.right == 160:
                reached.set()
            return super()._pixels(window, scale)

    def network(pixels):
        assert reached.wait(20)
        return by_colour(pixels)

    search = Search(Framing(64, 16), batch=2, read_ahead=True)
    ((_, found),) = detect_scenes([Watched(speckled(64, 160, 255))], network, search)
    assert len(found) == 6


def test_a_live_frame_does_not_wait_for_the_next():
    frames = iter([ArrayImage(speckled(64, 160, 255))] * 3)
    next(detect_scenes(frames, by_colour, Search(Framing(64, 16), batch=8, read_ahead=True, live=True)))
    assert len(list(frames)) == 2


def test_a_box_that_is_beaten_by_one_in_the_padding_goes_as_it_does_inside_a_graph():
    candidates = torch.tensor([[20.0, 45, 20, 20, 0.9, 0], [20, 39, 20, 20, 0.5, 0], [50, 10, 9, 9, 0.4, 0]]).T[None]
    ((_, found),) = detect_scenes([ArrayImage(speckled(32, 64))], lambda _: candidates, Search(Framing(64, 16)))
    assert found.scores.tolist() == [pytest.approx(0.4)]
