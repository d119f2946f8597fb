import itertools
import os

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsyolo.errors import UserError
from rsyolo.imagery import ArrayImage, Framing, Window, cache, open_cached, open_image

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), dtype=np.uint8)


@pytest.mark.parametrize("name", ["a.png", "b.TIF", "港 口.v2.bmp"])
def test_a_window_is_read_as_rgb(tmp_path, name):
    PIL.Image.fromarray(PIXELS).save(tmp_path / name)
    image = open_image(tmp_path / name)
    assert image.shape == (40, 60)
    assert np.array_equal(image.read(Window(5, 10, 25, 40)), PIXELS[10:40, 5:25])


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["L", "P", "RGBA"])
def test_grey_palette_and_alpha(tmp_path, mode, suffix):
    picture = PIL.Image.fromarray(PIXELS).convert(mode)
    if mode == "RGBA":
        picture.putalpha(90)  # as a near-infrared band would be taken
    picture.save(tmp_path / f"a.{suffix}")
    assert np.array_equal(open_image(tmp_path / f"a.{suffix}").read(), picture.convert("RGB"))


def test_an_exif_rotation_is_applied_to_the_size_and_the_pixels(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    image = open_image(tmp_path / "a.jpg")
    assert image.shape == (60, 40)
    assert np.abs(image.read().astype(int) - np.rot90(PIXELS, -1)).max() < 8


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("kept", [0, 10, 2000])
def test_a_damaged_file_is_named(tmp_path, suffix, kept):
    (path := tmp_path / f"a.{suffix}").write_bytes(cv2.imencode(f".{suffix}", PIXELS)[1].tobytes()[:kept])
    with pytest.raises(UserError, match=path.name):
        open_image(path).read()


def test_the_cache_notices_a_changed_file_and_keeps_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("RSYOLO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_LIMIT", 2.5 * PIXELS.size)
    for version in range(4):
        PIL.Image.fromarray(PIXELS + version).save(tmp_path / "a.png")
        os.utime(tmp_path / "a.png", (version, version))
        image = open_cached(tmp_path / "a.png", from_pixels=0)
        assert isinstance(image, ArrayImage)
        assert np.array_equal(image.read(), PIXELS + version)
    assert len(list((tmp_path / "cache").rglob("*.npy"))) == 2


@given(st.integers(1, 900), st.integers(1, 900), st.integers(0, 100), st.floats(0.2, 3))
def test_tiles_cover_the_picture_overlap_enough_and_fit_the_input(height, width, overlap, scale):
    tiles = Framing(128, overlap).tiles((height, width), scale)
    spans = sorted({(tile.left, tile.right) for tile in tiles})
    assert (spans[0][0], spans[-1][1], max(tile.bottom for tile in tiles)) == (0, width, height)
    assert all((a[1] - b[0]) * scale >= overlap - 1e-9 for a, b in itertools.pairwise(spans))
    assert max(max(tile.scaled_size(scale)) for tile in tiles) <= 128


def test_photos_are_resized_and_much_larger_scenes_are_tiled_at_their_scale():
    framing = Framing.for_pictures([(600, 1000), (500, 800), (900, 1700)], 500)
    assert framing.scale((900, 1700)) == 500 / 1700
    assert len(framing.tiles((900, 1700), 500 / 1700)) == 1
    assert framing.scale((8000, 8000)) == 0.5
    assert Framing.for_pictures([(4000, 4000)], 640).scale((4000, 4000)) == 1


def test_a_scene_well_outside_the_trained_resolutions_is_resampled_but_enlarged_at_most_four_times():
    framing = Framing(640, 128, gsd=(0.2, 0.5))
    assert [framing.scale((9000, 9000), gsd) for gsd in (None, 0.05, 0.15, 0.7, 1, 10)] == [1, 0.25, 1, 1, 2, 4]
    assert [framing.scale((9000, 9000), gsd) for gsd in (0.1001, 0.9996, 0.12, 1.1)] == [0.5, 2, 0.6, 2.2]
