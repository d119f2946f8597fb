import cv2
import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from rsyolo.data import Augmentation, Batches, Picture, Samples
from rsyolo.data.placing import Placement, place_objects
from rsyolo.data.samples import Draw, plan_views
from rsyolo.imagery import Framing, Window
from rsyolo.labels import REGION, Annotation
from tests.oracles import polygon
from tests.painted import corners_of

STILL = {"mosaic": 0, "translate": 0, "scale": 0, "fliplr": 0, "flipud": 0, "transpose": 0}
PLAIN = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Red bars on black, some of them longer than any overlap below."""
    rng, pixels = np.random.default_rng(0), np.zeros((300, 400, 3), np.uint8)
    centres = [(x, y) for x in range(50, 400, 100) for y in range(50, 300, 100)]
    corners = [corners_of(x, y, rng.uniform(30, 90), rng.uniform(14, 24), rng.uniform(0, 3)) for x, y in centres]
    for outline in corners:
        pixels[shapely.contains_xy(shapely.Polygon(outline).buffer(-0.7), *(np.indices((400, 300)) + 0.5)).T, 0] = 255
    cv2.imwrite(str(path := tmp_path_factory.mktemp("scene") / "a.png"), pixels[..., ::-1])
    return Picture(path, (300, 400), Annotation.of(corners, [0] * len(corners)))


@pytest.mark.parametrize("oriented", [True, False])
@given(st.integers(0, 10**6), st.sampled_from([0, 1]), st.sampled_from([0, 180]), st.sampled_from([0, 400]))
def test_after_mosaic_flips_and_rotation_labels_cover_their_objects(oriented, scene, seed, mosaic, degrees, resize):
    changes = Augmentation(mosaic=mosaic, degrees=degrees, scale=0.4, **PLAIN)
    samples = Samples([scene], Framing(192 if resize else 128, 24, resize), changes, oriented=oriented)
    pixels, boxes, classes = samples[Draw(seed % len(samples), (seed,))]
    rows, columns = np.nonzero((pixels[..., 0].int() - pixels[..., 1] > 128).numpy())
    red = shapely.points(columns + 0.5, rows + 0.5)
    assert shapely.dwithin(shapely.union_all([polygon(row) for row in boxes]), red, 0.5).all()
    for shape in map(polygon, boxes[classes == 0]):
        assert shapely.contains(shape, red).sum() > (0.4 if oriented else 0.15) * shape.area


def test_without_augmentation_a_sample_is_its_window_to_the_pixel(scene):
    samples = Samples([scene], Framing(128, 24), Augmentation(**STILL, **PLAIN))
    source = cv2.imread(str(scene.path))[..., ::-1]
    for number, view in enumerate(samples.views):
        window = view.window
        assert np.array_equal(
            samples[Draw(number, (0,))][0], source[window.top : window.bottom, window.left : window.right]
        )


def test_an_object_longer_than_the_overlap_is_whole_in_some_window(scene):
    framing = Framing(160, 8)

    def cut_everywhere(windows):
        frames = [shapely.box(w.left, w.top, w.right, w.bottom) for w in windows]
        return sum(not shapely.covers(frames, shapely.Polygon(corners)).any() for corners in scene.objects.corners)

    assert cut_everywhere(framing.tiles(scene.shape, 1)) > 0
    assert cut_everywhere([view.window for view in plan_views(scene, framing)]) == 0


@pytest.mark.parametrize(
    ("left", "right", "expected_class"),
    [(70, 110, 0), (95, 135, REGION), (60, 900, 0), (90, 900, REGION)],
    ids=["mostly shown", "a sliver", "as long as the overlap", "the tip of a long one"],
)
def test_what_a_cut_object_becomes(left, right, expected_class):
    objects = Annotation.of([[left, 40, right, 40, right, 44, left, 44]], [0])
    boxes, classes = place_objects(
        objects, Placement(Window(0, 0, 100, 100), np.array([50, 50]), np.eye(2)), overlap=30
    )
    assert classes.tolist() == [expected_class]
    assert boxes[0].tolist() == pytest.approx([(left + 100) / 2, 42, 100 - left, 4, 0], abs=1e-5)


def test_a_seed_decides_the_batches_whatever_the_workers(scene):
    samples = Samples([scene], Framing(128, 24), Augmentation())

    def pixels(epoch, **options):
        loader = Batches(samples, 5, **options)
        list(loader.epoch(0))
        return torch.cat([batch.pixels for batch in loader.epoch(epoch)])

    assert torch.equal(pixels(1), pixels(1, workers=2))
    assert not torch.equal(pixels(1), pixels(2))
    assert not torch.equal(pixels(1), pixels(1, seed=1))


def test_each_zoom_covers_the_scene_at_its_own_scale(scene):
    samples = Samples([scene], Framing(256, 128), Augmentation(**STILL), zooms=[0.5, 1.5])
    assert [view.scale for view in samples.views] == [0.5] + [1.5] * 12
    lengths = samples[Draw(0, (0,))][1][:, 2]
    torch.testing.assert_close(lengths, scene.objects.boxes()[:, 2].float() / 2)
