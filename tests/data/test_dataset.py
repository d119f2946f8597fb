import json

import cv2
import numpy as np
import PIL.Image
import pytest
import yaml

from rsyolo.data import Dataset
from rsyolo.errors import UserError
from rsyolo.imagery import RGB

ROW = "1 1 9 1 9 5 1 5 ship 0\n"


def make(root, files, **spec):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture = cv2.imencode(".png", np.zeros((20, 40), np.uint8))[1].tobytes()
        (root / name).write_bytes(picture if text is None else text.encode())
    if "train" in spec:
        spec.setdefault("val", spec["train"])
    (root / "my.yaml").write_text(yaml.safe_dump(spec))
    return Dataset(root / "my.yaml")


def counts(split):
    return {picture.path.name: len(picture.objects) for picture in split.pictures}


def test_dota_as_it_is_downloaded(real_data, datasets_dir):
    (datasets_dir / "DOTA").symlink_to(real_data / "dota")
    dataset = Dataset("dota.yaml")
    train = dataset.split("train")
    assert counts(train) == {"P0003.png": 55, "P0706.png": 536, "P1478__1__853___962.png": 293}
    assert [picture.objects.difficult.sum() for picture in train.pictures[:2]] == [13, 6]
    assert counts(dataset.split("val")) == {"P1888.png": 64}


def test_nwpu_outlines_become_rectangles(real_data, datasets_dir):
    (datasets_dir / "nwpu-vhr10").symlink_to(real_data / "nwpu-vhr10")
    train, val = (Dataset("nwpu-vhr10-obb.yaml").split(name) for name in ("train", "val"))
    assert (len(train.pictures), len(val.pictures), train.object_count() + val.object_count()) == (454, 196, 3921)
    sides = np.diff(np.concatenate([picture.objects.corners for picture in val.pictures]), axis=1)
    assert np.abs((sides[:, 0] * sides[:, 1]).sum(1)).max() < 1e-6


def test_without_dota_it_says_where_to_get_it_and_what_it_expects(datasets_dir):
    with pytest.raises(UserError) as error:
        Dataset("dota.yaml").split("train")
    for part in ("captain-whu.github.io", str(datasets_dir / "DOTA"), "train/images", "val/labelTxt"):
        assert part in str(error.value)


@pytest.mark.parametrize("train", ["images/train", "../images/train", ["images/train"], "train.txt"])
def test_stock_dataset_files_work_unchanged(tmp_path, train):
    files = {"images/train/a.png": None, "images/train/deep/a.b.png": None, "images/train/empty.png": None}
    files |= {"labels/train/a.txt": "0 .5 .5 .5 .5", "labels/train/deep/a.b.txt": "0 .5 .5 .5 .5\n1 .1 .1 .1 .1"}
    files["train.txt"] = "./images/train/a.png\r\n\r\nimages/train/deep/a.b.png\r\nimages\\train\\empty.png"
    dataset = make(tmp_path / "set", files, train=train, names={0: "a", 1: "b"}, download="raise SystemExit")
    assert counts(dataset.split("train")) == {"a.png": 1, "a.b.png": 2, "empty.png": 0}


def test_stray_files_and_letter_case_change_nothing_and_nothing_is_written(tmp_path):
    files = {"i/A.PNG": None, "i/._A.PNG": "junk", "i/.DS_Store": "junk", "i/A.PNG.aux.xml": "junk", "l/a.TXT": ROW}
    dataset = make(tmp_path, files, format="DOTA", train={"images": "i", "labels": "l"})
    before = set(tmp_path.rglob("*"))
    assert counts(dataset.split("train")) == {"A.PNG": 1}
    assert dataset.names == ["ship"]
    assert set(tmp_path.rglob("*")) == before


def test_pictures_of_one_name_keep_their_own_labels(tmp_path):
    files = {"i/x/a.png": None, "i/y/a.png": None, "l/x/a.txt": "", "l/y/a.txt": ROW}
    split = make(tmp_path, files, format="dota", train={"images": "i", "labels": "l"}).split("train")
    assert [len(picture.objects) for picture in split.pictures] == [0, 1]


def test_a_list_picks_pictures(tmp_path):
    files = {"i/a.1.png": None, "i/b.png": None, "i/c.png": None, "l/b.txt": ROW, "pick.txt": "\ufeffa.1\n\nB.png\n"}
    dataset = make(tmp_path, files, format="dota", train={"images": "i", "labels": "l", "list": "pick.txt"})
    assert counts(dataset.split("train")) == {"a.1.png": 0, "b.png": 1}


def test_empty_and_repeated_boxes_are_dropped_and_counted(tmp_path):
    files = {"i/a.png": None, "l/a.txt": ROW + ROW + "1 1 1 1 9 9 9 9 ship 0"}
    split = make(tmp_path, files, format="dota", train={"images": "i", "labels": "l"}).split("train")
    assert (
        split.describe() == "train: 1 pictures, 1 objects; boxes with no area, dropped: 1; duplicate boxes, dropped: 1"
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"train": "i", "names": ["a"]}, "has no yolo labels"),
        ({"train": "i"}, 'needs "names"'),
        ({"train": "i", "names": ["a"], "tiles": 512}, 'Did you mean "tile"'),
        ({"train": "i", "names": ["a"], "format": "kitti"}, "format='kitti' is not valid"),
        ({"train": "i", "names": {1: "a"}}, "numbered from 0"),
        ({"val": "i", "names": ["a"]}, 'no "train" split'),
    ],
)
def test_mistakes_are_named(tmp_path, spec, message):
    with pytest.raises(UserError, match=message):
        make(tmp_path, {"i/a.png": None}, **spec).labelled("train")


def test_nwpus_own_labels_in_the_listed_split(real_data, datasets_dir):
    (datasets_dir / "nwpu-vhr10").symlink_to(real_data / "nwpu-vhr10")
    train, val = (Dataset("nwpu-vhr10.yaml").split(name) for name in ("train", "val"))
    assert (len(train.pictures), len(val.pictures), train.object_count() + val.object_count()) == (454, 196, 3896)
    assert train.pictures[0].objects.corners[0, [0, 2]].tolist() == [[563, 478], [630, 573]]


def voc(name):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>5</ymax></bndbox>"
    return f"<annotation><object><name>{name}</name>{box}</object></annotation>"


def download_of(name):
    """A few files, laid out as the dataset's download is."""
    if name.startswith("dota"):
        version = name.removeprefix("dota-")
        files = {f"{split}/images/{split}.png": None for split in ("train", "val")}
        for split in ("train", "val"):
            files[f"{split}/labelTxt-{version}/DOTA-{version}_{split}/{split}.txt"] = ROW.replace(
                "ship", "container-crane"
            )
            files[f"{split}/labelTxt-{version}/DOTA-{version}_{split}_hbb/{split}.txt"] = "not these"
        return files
    if name == "dronevehicle":
        folders = [(split, kind) for split in ("train", "val") for kind in ("", "r")]
        files = {f"{split}/{split}img{kind}/1.jpg": None for split, kind in folders}
        return files | {f"{s}/{s}label{kind}/1.xml": voc("feright_car" if kind else "truvk") for s, kind in folders}
    if name == "hrsc2016":
        box = "".join(f"<mbox_{part}>5</mbox_{part}>" for part in ("cx", "cy", "w", "h", "ang"))
        text = f"<HRSC_Image><HRSC_Objects><HRSC_Object>{box}</HRSC_Object></HRSC_Objects></HRSC_Image>"
        files = {f"FullDataSet/AllImages/{n}.bmp": None for n in range(2)}
        files |= {f"FullDataSet/Annotations/{n}.xml": text for n in range(2)}
        return files | {"ImageSets/train.txt": "0", "ImageSets/val.txt": "1"}
    if name == "nwpu-vhr10":
        files = {f"{kind} image set/{n}.jpg": None for kind in ("positive", "negative") for n in range(5)}
        return files | {f"ground truth/{n}.txt": "( 1, 1),( 9, 5),10 " for n in range(5)}
    if name == "rsod":
        pairs = [(kind, f"{kind}_{n}") for kind in ("aircraft", "oiltank", "overpass", "playground") for n in range(2)]
        files = {f"{kind}/JPEGImages/{stem}.jpg": None for kind, stem in pairs}
        return files | {f"{kind}/Annotation/xml/{stem}.xml": voc(kind) for kind, stem in pairs}
    files = {f"JPEGImages-trainval/{n}.jpg": None for n in range(3)}
    kind = "Oriented" if name == "dior-r" else "Horizontal"
    files |= {f"Annotations/{kind} Bounding Boxes/{n}.xml": voc("golffield") for n in range(3)}
    return files | {"ImageSets/Main/train.txt": "0\n2\n", "ImageSets/Main/val.txt": "1\n"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("nwpu-vhr10", [(8, 4), (2, 1)]),
        ("rsod", [(6, 6), (2, 2)]),
        ("dior", [(2, 2), (1, 1)]),
        ("dior-r", [(2, 2), (1, 1)]),
        ("dota-v1.5", [(1, 1)] * 2),
        ("dota-v2.0", [(1, 1)] * 2),
        ("dronevehicle", [(2, 2)] * 2),
        ("hrsc2016", [(1, 1)] * 2),
    ],
)
def test_a_download_gives_two_splits_that_share_no_picture(datasets_dir, name, expected):
    make(datasets_dir / Dataset(f"{name}.yaml").spec.path, download_of(name), format="dota")
    splits = [Dataset(f"{name}.yaml").split(split) for split in ("train", "val")]
    assert [(len(split.pictures), split.object_count()) for split in splits] == expected
    assert not set.intersection(*({picture.path for picture in split.pictures} for split in splits))


def test_hit_uav_and_a_csv_of_trees(real_data, datasets_dir):
    (datasets_dir / "hit-uav").symlink_to(real_data / "hit-uav")
    dataset = Dataset("hit-uav.yaml")
    train, val = map(dataset.split, dataset.split_names())
    assert (len(train.pictures), len(val.pictures), (train.class_counts() + val.class_counts())[3]) == (598, 175, 32)
    part = {"images": ".", "labels": "OSBS_029.csv"}
    trees = make(datasets_dir, {}, path=str(real_data / "geotiff"), format="csv", train=part)
    assert (counts(trees.split("train")), trees.names) == ({"OSBS_029.tif": 61}, ["Tree"])


def test_label_studios_upload_names_find_their_pictures(tmp_path):
    value = {"x": 10, "y": 10, "width": 50, "height": 50, "rectanglelabels": ["ship"]}
    result = {"type": "rectanglelabels", "original_width": 40, "original_height": 20, "value": value}
    tasks = [{"data": {"image": "/data/upload/7/0a1b2c3d-%E6%B8%AF.png"}, "annotations": [{"result": [result]}]}]
    files = {"i/港.png": None, "i/never labelled.png": None, "export.json": json.dumps(tasks)}
    dataset = make(tmp_path, files, format="labelstudio", train={"images": "i", "labels": "export.json"})
    assert counts(dataset.split("train")) == {"港.png": 1}


def test_fractions_in_a_format_of_pixels_are_refused(tmp_path):
    files = {"i/a.png": None, "l/a.txt": ".1 .1 .5 .1 .5 .5 .1 .5 ship"}
    with pytest.raises(UserError, match="line 1: all coordinates are under 1"):
        make(tmp_path, files, format="dota", train={"images": "i", "labels": "l"}).split("train")


def test_for_a_horizontal_model_an_outline_counts_as_its_own_hull(real_data, datasets_dir):
    (datasets_dir / "nwpu-vhr10").symlink_to(real_data / "nwpu-vhr10")
    pictures = Dataset("nwpu-vhr10-obb.yaml", oriented=False).split("val").pictures
    outlines = [one["segmentation"][0] for one in json.loads(pictures[0].labels.read_text())["annotations"]]
    ours = np.concatenate([np.hstack(picture.objects.hulls()) for picture in pictures]).tolist()
    assert sorted(ours) == sorted([min(o[::2]), min(o[1::2]), max(o[::2]), max(o[1::2])] for o in outlines)


def test_namesakes_in_another_splits_folder_keep_their_labels_to_themselves(tmp_path):
    table = "image,xmin,ymin,xmax,ymax\ntrain/1.png,1,1,5,5\nval/1.png,2,2,6,6\nval/1.png,3,3,9,9"
    files = {"train/1.png": None, "val/1.png": None, "all.csv": table, "l/val/1.txt": ROW}
    for kind, labels, expected in (("csv", "all.csv", [1, 2]), ("dota", "l", [0, 1])):
        dataset = make(tmp_path, files, format=kind, **{s: {"images": s, "labels": labels} for s in ("train", "val")})
        assert [dataset.split(name).object_count() for name in ("train", "val")] == expected


@pytest.mark.parametrize("turn", [5, 6, 7, 8])
def test_labels_drawn_on_a_photos_stored_pixels_follow_its_exif_rotation(tmp_path, turn):
    pixels, exif = np.zeros((20, 40), np.uint8), PIL.Image.Exif()
    pixels[1:5, 1:9], exif[0x0112] = 255, turn
    sized = voc("ship").replace("<object>", "<size><width>40</width><height>20</height></size><object>")
    dataset = make(tmp_path, {"i/a.xml": sized, "i/b.png": None, "i/b.xml": ""}, format="voc", train="i")
    PIL.Image.fromarray(pixels).save(tmp_path / "i/a.jpg", exif=exif, quality=100)
    picture, _ = dataset.split("train").pictures
    rows, columns = np.nonzero(picture.open(RGB).read()[..., 0] > 128)
    assert np.hstack(picture.objects.hulls())[0].tolist() == [
        columns.min(),
        rows.min(),
        columns.max() + 1,
        rows.max() + 1,
    ]


PART = {"images": "images", "labels": "labels"}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"format": "nwpu", "names": ["airplane", "harbor", "Ship"]}, "Ship"),
        ({"format": "nwpu", "names": ["飞机", "船"]}, "船"),
        ({"format": "nwpu", "aliases": {"ship": "vehicle"}}, "vehicle"),
        ({"format": "nwpu", "names": ["boat"], "aliases": {2: "boat"}}, "boat"),
        ({"format": "yolo", "names": ["a", "ship", "c"], "aliases": {2: "ship"}}, "ship"),
        ({"format": "yolo", "names": ["a", "ship", "c"], "aliases": {"c": "a"}}, "a"),
        ({"format": "yolo", "names": ["a", "ship", "c"], "aliases": {-2: "a"}}, "c"),
    ],
)
def test_a_number_means_its_alias_else_its_formats_name_else_its_place(tmp_path, spec, expected):
    row = "(2,2),(9,9),2" if spec["format"] == "nwpu" else "2 0.5 0.5 0.2 0.2"
    dataset = make(tmp_path, {"images/a.png": None, "labels/a.txt": row}, train=PART, **spec)
    assert dataset.names[dataset.split("train").pictures[0].objects.classes[0]] == expected


def test_a_class_of_nwpus_that_the_names_leave_out_is_not_taken_for_another(tmp_path):
    files = {"images/a.png": None, "labels/a.txt": "(2,2),(9,9),1"}
    with pytest.raises(UserError, match='class "airplane" is not among the names'):
        make(tmp_path, files, format="nwpu", train=PART, names=["ship", "vehicle"]).split("train")


def studio(tmp_path, uploads, picture="a.png"):
    value = {"x": 10, "y": 10, "width": 20, "height": 20, "rectanglelabels": ["ship"]}
    result = {"type": "rectanglelabels", "original_width": 400, "original_height": 200, "value": value}
    tasks = [{"data": {"image": f"/data/upload/1/{name}"}, "annotations": [{"result": [result]}]} for name in uploads]
    files = {f"images/{picture}": None, "labels": json.dumps(tasks)}
    return make(tmp_path, files, format="labelstudio", train=PART).split("train")


def test_label_studios_percentages_hold_on_a_picture_that_was_resized_and_renamed(tmp_path):
    (picture,) = studio(tmp_path, ["0a1b2c3d-20240101-my_pic_1.png"], "20240101-my pic (1).png").pictures
    assert np.hstack(picture.objects.hulls()).tolist() == [pytest.approx([4, 2, 12, 6])]


def test_two_uploads_of_one_name_are_not_merged(tmp_path):
    with pytest.raises(UserError, match="could both mean"):
        studio(tmp_path, ["0a1b2c3d-a.png", "ffffffff-a.png"])


def test_cvats_subsets_tell_pictures_of_one_name_apart(tmp_path):
    def read(*subsets):
        box = '<box label="ship" xtl="1" ytl="1" xbr="{}" ybr="9"><attribute name="difficult">true</attribute></box>'
        images = (
            f'<image name="a.png" subset="{subset}" width="80" height="40">{box.format(right)}</image>'
            for right, subset in enumerate(subsets, 5)
        )
        files = {"Train/a.png": None, "Test/a.png": None, "a.xml": f"<annotations>{''.join(images)}</annotations>"}
        return make(tmp_path, files, format="cvat", train={"images": "Train", "labels": "a.xml"}).split("train")

    split = read("Train", "Test")
    assert (split.pictures[0].objects.corners.max(1).tolist(), *split.pictures[0].objects.difficult) == ([[5, 9]], True)
    assert split.remarks["pictures whose labels state another size"]
    with pytest.raises(UserError, match=r'two pictures called "a\.png"'):
        read("Train", "Train")


@pytest.mark.parametrize(
    ("start", "more"),
    [
        ("\ufeff\n<?xml version='1.0'?>", "<difficult>no</difficult>"),
        ("", "<polygon/><difficult>None</difficult>"),
        (
            "",
            f"<polygon>{'<pt><x>{}</x><y>{}</y></pt>' * 4}</polygon>".format(1, 1, 9, 1, 9, 5, 1, 5),
        ),
    ],
)
def test_voc_and_a_list_as_other_tools_save_them(tmp_path, start, more):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>5</ymax></bndbox>"
    text = f"{start}<annotation><object><name>ship</name>{more}{box}</object></annotation>"
    files = {"images/a.png": None, "labels/a.xml": text, "list.txt": "image_id\na\n"}
    (picture,) = make(tmp_path, files, format="voc", train=PART | {"list": "list.txt"}).split("train").pictures
    assert (np.hstack(picture.objects.hulls()).tolist(), *picture.objects.difficult) == ([[1, 1, 9, 5]], False)
