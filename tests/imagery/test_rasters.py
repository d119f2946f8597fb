import http.server
import threading

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio import Affine

from rsyolo.errors import UserError
from rsyolo.imagery import ArrayImage, Radiometry, Window, open_image
from tests.painted import UTM, write_raster

PIXELS = np.random.default_rng(0).integers(0, 256, (120, 160, 3), dtype=np.uint8)
RGB = ["red", "green", "blue"]


def differs(a, b):
    return np.abs(a.astype(int) - b).max()


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("a.tif", {"driver": "COG", "compress": "zstd"}),
        ("a.tiff", {"bigtiff": "yes", "compress": "lzw", "interleave": "band"}),
        ("a.jp2", {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}),
        ("a.vrt", {"driver": "VRT"}),
        ("a.png", {"driver": "PNG"}),
    ],
)
def test_each_kind_of_file_gives_its_window_and_its_place(tmp_path, name, profile):
    rasterio.shutil.copy(write_raster(tmp_path / "source.tif", PIXELS), tmp_path / name, **profile)
    image = open_image(tmp_path / name)
    assert np.array_equal(image.read(Window(30, 20, 90, 100)), PIXELS[20:100, 30:90])
    assert image.georeference.to_map(np.array([10, 20])).tolist() == [400_005, 2_999_990]


def test_a_world_file_needs_a_crs_before_it_counts(tmp_path):
    cv2.imwrite(str(tmp_path / "a.jpg"), PIXELS)
    (tmp_path / "a.jgw").write_text("0.5\n0\n0\n-0.5\n400000.25\n2999999.75\n")
    assert open_image(tmp_path / "a.jpg").georeference is None
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_string(UTM["crs"]).to_wkt(version="WKT1_ESRI"))
    assert open_image(tmp_path / "a.jpg").georeference.to_map(np.zeros(2)).tolist() == [400_000, 3_000_000]


@pytest.mark.parametrize(
    ("dtype", "collar", "nodata"),
    [
        ("uint16", 0, None),
        ("uint16", 65535, None),
        ("int16", -1, -1),
        ("float32", np.nan, None),
        ("float32", -3.4e38, -3.4e38),
        ("float64", -9999, None),
    ],
)
def test_deep_pixels_get_one_stretch_whatever_the_collar(tmp_path, dtype, collar, nodata):
    deep = np.pad((PIXELS * 8.0 + 100).astype(dtype), ((0, 200), (150, 0), (0, 0)), constant_values=collar)
    for image in (
        open_image(write_raster(tmp_path / "a.tif", deep, nodata=nodata)),
        ArrayImage(deep, "a", Radiometry()),
    ):
        assert differs(image.read(Window(150, 0, 310, 120)), PIXELS) <= 1
        assert differs(image.read(Window(151, 1, 153, 3)), PIXELS[1:3, 1:3]) <= 1  # not stretched on its own
        assert "stretched from 100 to 2140" in image.treatment


def test_a_16_bit_png_is_stretched_too(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PIXELS[..., 0].astype(np.uint16) * 8 + 8)
    assert differs(open_image(tmp_path / "a.png").read(), PIXELS[..., [0, 0, 0]]) <= 1


def test_a_fixed_stretch_is_used_as_given_and_spares_8_bit_files_that_it_cannot_mean(tmp_path):
    fixed = Radiometry(stretch=(0, 4080))
    assert (
        differs(open_image(write_raster(tmp_path / "a.tif", PIXELS.astype("uint16") * 8), fixed).read(), PIXELS // 2)
        <= 1
    )
    assert np.array_equal(open_image(write_raster(tmp_path / "b.tif", PIXELS), fixed).read(), PIXELS)


def test_a_narrow_strip_of_data_in_a_large_empty_scene_is_found_for_the_stretch(tmp_path):
    deep = np.zeros((4000, 3000, 1), np.uint16)
    deep[110:230, 100:260] = PIXELS[..., :1] * 8.0 + 100
    strip = open_image(write_raster(tmp_path / "a.tif", deep, compress="lzw")).read(Window(100, 110, 260, 230))
    assert 60 < strip.std() < 110


@pytest.mark.parametrize(
    ("options", "bands"),
    [
        ({"tags": ["blue", "green", "red", "undefined"], "photometric": "minisblack"}, None),
        ({"descriptions": ["Blue", "Green", "Red", "NIR"]}, None),
        ({"photometric": "minisblack"}, (3, 2, 1)),
    ],
)
def test_bands_are_chosen_by_tag_by_description_or_as_told(tmp_path, options, bands):
    four = np.dstack([PIXELS[..., ::-1], PIXELS[..., 0] // 16])  # near-infrared is often 0 over water
    image = open_image(write_raster(tmp_path / "a.tif", four, **options), Radiometry(bands=bands))
    assert np.array_equal(image.read(), PIXELS)
    assert image.treatment == "bands 3,2,1"


def test_untagged_bands_are_asked_for_and_not_guessed(tmp_path):
    with pytest.raises(UserError, match=r"has 4 bands.*bands=\[3,2,1\]"):
        open_image(write_raster(tmp_path / "a.tif", np.ones((8, 8, 4), np.uint16))).read()


def test_trainings_bands_and_stretch_apply_only_to_files_like_trainings(tmp_path):
    trained = Radiometry(bands=(3, 2, 1), of_tags=("gray", *["undefined"] * 3), stretch=(0, 0.3), of_deep=True)
    for name, pixels in {"rgb.tif": PIXELS, "rgba.tif": np.dstack([PIXELS, PIXELS[..., 0] | 255])}.items():
        assert np.array_equal(open_image(write_raster(tmp_path / name, pixels), trained).read(), PIXELS)
    like = np.dstack([PIXELS[..., ::-1], PIXELS[..., 0]]) * 0.3 / 255
    assert np.array_equal(open_image(write_raster(tmp_path / "like.tif", like), trained).read(), PIXELS)


def test_a_model_of_one_channel_sees_a_colour_picture_as_grey(tmp_path):
    grey = open_image(write_raster(tmp_path / "a.tif", PIXELS), Radiometry(channels=1)).read()
    assert differs(grey[..., 0], PIXELS @ [0.299, 0.587, 0.114]) < 1


def test_what_is_transparent_is_black(tmp_path):
    rgba = np.dstack([PIXELS, np.tri(120, 160, dtype=np.uint8) * 255])
    cv2.imwrite(str(tmp_path / "a.png"), rgba[..., [2, 1, 0, 3]])
    for path in (write_raster(tmp_path / "a.tif", rgba, [*RGB, "alpha"]), tmp_path / "a.png"):
        assert np.array_equal(open_image(path).read(), PIXELS * (rgba[..., 3:] > 0))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", Affine(2 * 0.9975, 0, 0, 0, -2 * 0.9992, 8_399_738)),  # at 60° N, where it doubles lengths
        ("EPSG:2263", Affine(3.28083, 0, 1_000_000, 0, -3.28083, 200_000)),  # in US feet
        ("EPSG:4326", Affine(1 / 55_800, 0, 10, 0, -1 / 111_412, 60)),
    ],
)
def test_resolution_is_in_true_metres(tmp_path, crs, transform):
    image = open_image(write_raster(tmp_path / "a.tif", PIXELS, crs=crs, transform=transform))
    assert image.georeference.gsd == pytest.approx(1, abs=0.002)


def test_a_local_file_cannot_make_us_fetch_a_url(tmp_path):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        vrt = '<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        vrt += '<SourceFilename relativeToVRT="1">{}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>'
        remote = vrt.format(f"/vsicurl/http://127.0.0.1:{server.server_port}/a.tif")
        for name, text in {
            "a.vrt": remote,
            "b.tif": remote,
            "c.vrt": vrt.format("b.tif"),
            "d.vrt": vrt.format("d.vrt"),
        }.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(UserError):
                open_image(tmp_path / name).read()
        server.shutdown()
    assert not requests


def test_every_real_geotiff_gives_a_picture_with_contrast(real_data):
    for path in sorted((real_data / "geotiff").glob("*.tif")):
        pixels = open_image(path, Radiometry(bands=(3, 2, 1) if path.stem == "ms2" else None)).read()
        assert 25 < pixels[pixels.any(2)].mean() < 200
        assert pixels[pixels.any(2)].std() > 20
