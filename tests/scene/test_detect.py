import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from rsyolo.boxes import rotated_iou
from rsyolo.data.placing import Placement, place_objects
from rsyolo.imagery import ArrayImage, Framing, Window
from rsyolo.labels import Annotation, ClassNames, read_dota
from rsyolo.scene import Search, detect_scenes
from tests.painted import corners_of


def detect_perfectly(objects, shape, framing, batch=3):
    """What comes of a detector that gives the visible part of every object in each tile, slivers included."""
    scale = framing.scale(shape)
    windows = iter(framing.tiles(shape, scale))

    def network(pixels):
        output = torch.zeros(len(pixels), 6, len(objects))
        for candidates, window in zip(output, windows, strict=False):
            centre = np.array([window.left + window.right, window.top + window.bottom]) / 2
            placement = Placement(
                Window(0, 0, *window.scaled_size(scale)),
                centre,
                np.diag(np.divide(window.scaled_size(scale), window.size)),
            )
            boxes, _ = place_objects(objects, placement, framing.overlap)
            candidates[[0, 1, 2, 3, 5], : len(boxes)] = boxes.T
            candidates[4, : len(boxes)] = 0.9
        return output

    image = ArrayImage(np.zeros((*shape, 3), np.uint8))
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


@pytest.mark.parametrize(("tile", "overlap"), [(1024, 200), (512, 100), (256, 50)])
def test_a_real_marina_comes_out_as_its_own_objects(real_data, tile, overlap):
    objects = read_dota(real_data / "dota/train/labelTxt/P0706.txt", names := ClassNames(None))
    ships = objects[objects.classes == names.index("ship", "")].as_rectangles()
    ships = ships[shapely.covers(shapely.box(0, 0, 1111, 1182), shapely.polygons(ships.corners))]
    assert len(ships) > 520
    assert_each_found_once(detect_perfectly(ships, (1182, 1111), Framing(tile, overlap)), ships, iou=0.8)


def test_nothing_caps_the_detections():
    lattice = [corners_of(x, y, 6, 4, 0) for x in range(5, 640, 8) for y in range(5, 640, 8)]
    objects = Annotation.of(lattice, [0] * 6400)
    assert len(detect_perfectly(objects, (650, 650), Framing(1024, 200))) == 6400


def test_tiles_of_several_scenes_share_a_batch_and_keep_apart():
    def network(pixels):
        candidates = torch.tensor([20.0, 20, 8, 4, 0, 0]).repeat(len(pixels), 1)
        candidates[:, 4] = pixels[:, 0, 0, 0] / 255
        return candidates[..., None]

    images = [ArrayImage(np.full((64, width, 3), grey, np.uint8)) for width, grey in ((64, 255), (160, 204), (64, 0))]
    scenes = list(detect_scenes(images, network, Search(Framing(64, 16), batch=2)))
    assert [image for image, _ in scenes] == images
    assert [found.scores.tolist() for _, found in scenes] == [[1], pytest.approx([0.8] * 3), []]
