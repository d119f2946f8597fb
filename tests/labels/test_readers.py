import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from rsyolo import labels
from rsyolo.errors import UserError
from rsyolo.labels import REGION, Annotation, ClassNames, annotation_of, to_dota


def assembled(reader):
    def read(*arguments):
        found = reader(*arguments)
        return (
            {name: annotation_of(one) for name, one in found.items()}
            if isinstance(found, dict)
            else annotation_of(found)
        )

    return read


read_coco, read_dota, read_voc, read_yolo = map(
    assembled, (labels.read_coco, labels.read_dota, labels.read_voc, labels.read_yolo)
)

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
        ("1 1 2 1 2 2 ship", "line 3: expected 8 ordinary numbers"),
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
    text = to_dota(Annotation.of(CORNERS, [0, 1], [False, True]), ["ship", "small vehicle"])
    objects = read_dota(saved(tmp_path, text), names())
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


def test_every_bad_row_of_a_file_is_reported(tmp_path):
    with pytest.raises(UserError, match=r"(?s)line 1: .*line 4: "):
        read_dota(saved(tmp_path, "1 2 3 4 5 6 ship\n" + DOTA + "1 1 2 1 2 2 1 2 boat"), names())


def test_real_dota_hrsc_fair1m_and_labelme_files(real_data):
    folder = real_data / "formats"
    for path in (folder / "dota").iterdir():
        assert len(read_dota(path, ClassNames(None))) == len(path.read_text().strip().splitlines()) - 2
    # The file's own horizontal box is 119, 75 to 587, 789, and the bow is at 143, 776.
    (ship,) = annotation_of(labels.read_hrsc(folder / "hrsc2016/100000006.xml", kinds := ClassNames(None))).corners
    assert kinds.names == ["ship"]
    assert shapely.Polygon(ship).distance(shapely.Point(143, 776)) < 5
    (dummy,) = labels.read_fair1m(folder / "fair1m/0.xml", kinds := ClassNames(None))
    assert (annotation_of([dummy]).corners.ravel().tolist(), kinds.names) == (
        [0, 0, 1, 0, 1, 1, 0, 1],
        ["Liquid Cargo Ship"],
    )
    shapes = annotation_of(labels.read_labelme(folder / "labelme/primitives.json", kinds := ClassNames(None)))
    assert (shapes.areas() > 0).tolist() == [True] * 4 + [False] * 3 + [True]
    assert kinds.names == ["rectangle", "circle", "polygon", "octagon"]


def test_real_cvat_and_label_studio_files(real_data):
    text = (real_data / "formats/cvat/annotations.xml").read_text()
    found = labels.read_cvat(real_data / "formats/cvat/annotations.xml", ClassNames(None))
    objects = annotation_of([entry for entries in found.values() for entry in entries])
    assert len(found) == text.count("<image ")
    assert (objects.areas() > 0).sum() == sum(text.count(f"<{tag} ") for tag in ("box", "mask", "polygon", "ellipse"))
    found = labels.read_labelstudio(real_data / "formats/labelstudio/data_obb.json", ClassNames(None))
    assert [len(entries) for entries in found.values()] == [23, 1, 1]


# A 40 x 20 box whose first corner is at (100, 50), turned a quarter clockwise about that corner.
TURNED = shapely.box(80, 50, 100, 90)
ROTATION = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
RING = [(80, 50), (85, 50), (90, 50), (100, 50), (100, 90), (80, 90)]
POINTS = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(RING, 1))
STUDIO = {"x": 50, "y": 50, "width": 20, "height": 20, "rotation": 90, "rectanglelabels": ["ship"]}
TASK = {"type": "rectanglelabels", "original_width": 200, "original_height": 100, "value": STUDIO}


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        ("labelstudio", json.dumps([{"data": {"img": "/data/a.png"}, "annotations": [{"result": [TASK]}]}])),
        ("cvat", '<box label="ship" xtl="70" ytl="60" xbr="110" ybr="80" rotation="90"/>'),
        ("cvat", '<polygon label="ship" points="80,50;100,50;100,90;90,90;80,90"/>'),
        ("cvat", '<ellipse label="ship" cx="90" cy="70" rx="10" ry="20"/>'),
        ("cvat", '<mask label="ship" rle="20, 800" left="80" top="49" width="20" height="41"/>'),
        ("csv", "image,class,cx,cy,w,h,degrees\na.png,ship,90,70,40,20,90"),
        ("csv", "Survey 2\n\nFile Name;XMin;YMin;XMax;YMax;Label\r\n;;;;;\r\na.png;80,0;50;100;90;Ship\r\n"),
        ("csv", 'filename,width,height,class,xmin,ymin,xmax,ymax\n"a, b.png",200,100,ship,80,50,100,90'),
        (
            "labelme",
            json.dumps({"shapes": [{"label": "ship", "shape_type": "rectangle", "points": [[100, 50], [80, 90]]}]}),
        ),
        ("voc", "<bndbox><xmin>70</xmin><ymin>60</ymin><xmax>110</xmax><ymax>80</ymax></bndbox>" + ROTATION),
        ("voc", f"<polygon>{POINTS}</polygon>"),
        ("nwpu", "\uff0880,50\uff09\uff0c\uff08100,90\uff09,1"),
        ("visdrone", "80,50,20,40,1,1,0,0,\n"),
        ("nwpu", "( 80, 50),(100, 90),1 \n\n"),
    ],
)
def test_one_box_in_each_format(tmp_path, reader, text):
    if reader == "voc":
        text = f"<annotation><object><name>ship</name>{text}</object></annotation>"
    if reader == "cvat":
        text = f'<annotations><image name="a.png"><tag label="day"/>{text}</image></annotations>'
    found = getattr(labels, f"read_{reader}")(saved(tmp_path, text, "utf-8-sig"), names())
    (entry,) = next(iter(found.values())) if isinstance(found, dict) else found
    assert entry.kind == 0
    assert shapely.Polygon(annotation_of([entry]).corners[0]).hausdorff_distance(TURNED) < 1e-4


def test_a_cvat_rotation_is_clockwise(tmp_path):
    box = '<box label="ship" xtl="-5" ytl="0" xbr="5" ybr="0" rotation="36.8699"/>'
    ((entry,),) = labels.read_cvat(
        saved(tmp_path, f"<annotations><image>{box}</image></annotations>"), names()
    ).values()
    assert entry.outline[2:4] == pytest.approx([4, 3], abs=1e-4)


@pytest.mark.parametrize(
    "header",
    ["image,x,y,width,height", "image,cx,cy,w,h,angle", "image,xmin,ymin,xmax,ymax,rotation", "a.png,1,2,3,4,ship"],
)
def test_a_table_whose_columns_are_ambiguous_is_refused(tmp_path, header):
    with pytest.raises(UserError, match=r"expected a header row|is ambiguous"):
        labels.read_csv(saved(tmp_path, header + "\na.png,1,2,3,4,5"), names())


@pytest.mark.parametrize(
    "text",
    [
        "0|0.5|0.5|0.1|0.1",
        "#REF! .5 .5 .1 .1",
        "0 tensor(0.5) tensor(0.5) tensor(0.1) tensor(0.1)",
        "0 nan nan nan nan\n0 .5 .5 .1 .1",
    ],
)
def test_bad_first_rows_are_not_taken_for_a_header(tmp_path, text):
    with pytest.raises(UserError, match="line 1"):
        read_yolo(saved(tmp_path, text), names(), (100, 100))


def test_a_number_of_several_digits_is_part_of_the_class(tmp_path):
    objects = read_dota(
        saved(tmp_path, "1 1 2 1 2 2 1 2 Boeing 737\n1 1 2 1 2 2 1 2 Boeing 747 1"), kinds := ClassNames(None)
    )
    assert (kinds.names, objects.difficult.tolist()) == (["Boeing 737", "Boeing 747"], [False, True])


def test_a_coco_box_from_cvat_keeps_its_rotation(tmp_path):
    found = coco(tmp_path, {"bbox": [70, 60, 40, 20], "iscrowd": None, "attributes": {"rotation": 90}})["a.jpg"]
    assert shapely.Polygon(found.corners[0]).hausdorff_distance(TURNED) < 1e-6
