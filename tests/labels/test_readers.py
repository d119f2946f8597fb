import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from rsyolo.errors import UserError
from rsyolo.labels import REGION, Annotation, ClassNames, read_coco, read_dota, read_voc, read_yolo, write_dota

DOTA = "10.5 10 50 10 50 30 10 30 ship 0\n60 60 70 60 70 90 60 90 small-vehicle 1\n"
CORNERS = [[[10.5, 10], [50, 10], [50, 30], [10, 30]], [[60, 60], [70, 60], [70, 90], [60, 90]]]


def names():
    return ClassNames(["ship", "small-vehicle"], ["DontCare"], "my.yaml")


def saved(folder, text, encoding="utf-8"):
    (path := folder / "labels.txt").write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    "text",
    [
        DOTA,
        "imagesource:GoogleEarth\ngsd:0.1\n" + DOTA,
        "\ufeff" + DOTA.replace("\n", "\r\n\r\n"),
        DOTA.replace(" ", "\t"),
        DOTA.replace(" ", ","),
        DOTA.replace(" ", ", "),
        DOTA.replace(" ", ";").replace(".", ","),
        DOTA.replace(".", ","),
        "x1 y1 x2 y2 x3 y3 x4 y4 class difficult\n" + DOTA,
        DOTA.replace("ship 0", "SHIP").replace("small-vehicle", "Small Vehicle"),
        DOTA.replace(" ", ",").replace("small-vehicle", '"small vehicle"'),
    ],
)
def test_dota_as_people_save_it(tmp_path, text):
    objects = read_dota(saved(tmp_path, text), names())
    assert objects.corners.tolist() == CORNERS
    assert objects.classes.tolist() == [0, 1]
    assert objects.difficult.tolist() == [False, True]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 1 2 1 2 2 1 2 Shipp 0", 'line 3: class "Shipp" is not among the names in my.yaml. Did you mean "ship"'),
        ("1 1 2 1 2 2 ship", "line 3: expected at least 9 fields"),
        ("1 1 2 1 2 x 1 2 ship 0", "line 3: expected 8 ordinary numbers"),
        ("1 1 2 1 2 nan 1 2 ship 0", "line 3: expected 8 ordinary numbers"),
    ],
)
def test_a_bad_dota_row_is_named(tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        read_dota(saved(tmp_path, DOTA + row), names())


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(UserError, match="not UTF-8"):
        read_dota(saved(tmp_path, DOTA, "utf-16"), names())


def test_dota_is_read_as_it_was_written(tmp_path):
    write_dota(tmp_path / "out.txt", Annotation.of(CORNERS, [0, 1], [False, True]), ["ship", "small vehicle"])
    objects = read_dota(tmp_path / "out.txt", names())
    assert (objects.corners.tolist(), objects.difficult.tolist()) == (CORNERS, [False, True])


@given(st.permutations([(0, 0), (10, 1), (12, 8), (1, 6)]))
def test_corners_in_any_order_give_the_same_outline(corners):
    assert shapely.Polygon(Annotation.of([corners], [0]).corners[0]).equals(shapely.MultiPoint(corners).convex_hull)


def test_a_concave_label_stays_as_drawn():
    dart = [[0, 0], [10, 5], [0, 10], [4, 5]]
    objects = Annotation.of([dart], [0])
    assert (objects.corners[0].tolist(), objects.areas()[0]) == (dart, 30)


def test_yolo_boxes_quadrilaterals_and_outlines(tmp_path):
    text = "0 0.5 0.5 0.2 0.4\n1 0.1 0.1 0.3 0.1 0.3 0.2 0.1 0.3\n0 0 0 0.5 0 0.5 0.5 0.25 0.4 0 0.5\n"
    objects = read_yolo(saved(tmp_path, text), names(), (100, 200))
    np.testing.assert_allclose(objects.corners[0], [[80, 30], [120, 30], [120, 70], [80, 70]])
    np.testing.assert_allclose(objects.corners[1], [[20, 10], [60, 10], [60, 20], [20, 30]])
    assert objects.areas()[2] == pytest.approx(100 * 50)


@pytest.mark.parametrize(
    ("row", "message"),
    [("0 50 50 20 40", "look like pixels"), ("2 .5 .5 .1 .1", "class 2 is not"), ("0 .5 .5 .1 .1 .9", "pairs")],
)
def test_a_bad_yolo_row_is_named(tmp_path, row, message):
    with pytest.raises(UserError, match=f"line 1: .*{message}"):
        read_yolo(saved(tmp_path, row), names(), (100, 100))


def coco(folder, *annotations):
    content = {
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "empty.jpg"}],
        "categories": [{"id": 5, "name": "Small_Vehicle"}, {"id": 9, "name": "ship"}],
        "annotations": [{"image_id": 7, "category_id": 5} | entry for entry in annotations],
    }
    return read_coco(saved(folder, json.dumps(content), "utf-8-sig"), names())


def test_coco_outlines_boxes_and_crowds(tmp_path):
    diamond = {"segmentation": [[10, 0, 20, 10, 15, 15, 10, 20, 0, 10]], "bbox": [0, 0, 20, 20]}
    crowd = {"segmentation": {"counts": "abc"}, "bbox": [0, 0, 9, 9], "iscrowd": 1}
    found = coco(tmp_path, diamond, {"category_id": 9, "bbox": [1, 2, 3, 4], "segmentation": []}, crowd)
    assert found["a.jpg"].classes.tolist() == [1, 0, REGION]
    np.testing.assert_allclose(found["a.jpg"].areas(), [200, 12, 81], rtol=1e-5)
    assert len(found["empty.jpg"]) == 0


@pytest.mark.parametrize("entry", [{"image_id": 1, "bbox": [0, 0, 1, 1]}, {"bbox": [0, 0]}, {"bbox": "wide"}])
def test_a_bad_coco_entry_is_named(tmp_path, entry):
    with pytest.raises(UserError, match=r"labels\.txt.*annotations?.0"):
        coco(tmp_path, entry)


@pytest.mark.parametrize(
    ("file", "count", "first"),
    [
        ("geotiff/OSBS_029.xml", 61, [203, 67, 227, 67, 227, 90, 203, 90]),
        ("formats/dior-r/00001.xml", 1, [133, 237, 684, 237, 684, 672, 133, 672]),
        ("formats/ssdd/000001.xml", 1, [215, 48, 261, 45, 268, 143, 223, 147]),
        ("formats/rolabelimg/demo.xml", 4, [241, 52, 383, 52, 383, 107, 241, 107]),
    ],
)
def test_real_files_of_the_voc_family(real_data, file, count, first):
    objects = read_voc(real_data / file, ClassNames(None))
    assert (len(objects), objects.corners[0].ravel().tolist()) == (count, first)


def test_a_rolabelimg_angle_turns_clockwise(tmp_path):
    box = "<robndbox><cx>0</cx><cy>0</cy><w>10</w><h>0</h><angle>0.6435011088</angle></robndbox>"
    text = f"<Annotation><object><name> Ship </name><difficult>1</difficult>{box}</object></Annotation>"
    objects = read_voc(saved(tmp_path, text, "utf-16"), names())
    np.testing.assert_allclose(objects.corners[0, 1], [4, 3])
    assert objects.difficult.tolist() == [True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<annotation><object>", "cannot be parsed"),
        ("<annotations/>", "expected <annotation>"),
        ("<annotation><object><name>ship</name><bndbox/></object></annotation>", "object 1: <xmin> is missing"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "labels.txt">]><annotation>&e;</annotation>', "undefined entity"),
    ],
)
def test_a_bad_voc_file_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_voc(saved(tmp_path, text), names())
