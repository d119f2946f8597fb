import cv2
import numpy as np
import pytest
import yaml

from rsyolo.data import Dataset
from rsyolo.errors import UserError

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
    if name == "nwpu-vhr10":
        files = {f"{kind} image set/{n}.jpg": None for kind in ("positive", "negative") for n in range(5)}
        return files | {f"ground truth/{n}.txt": "( 1, 1),( 9, 5),10 " for n in range(5)}
    if name == "RSOD":
        pairs = [(kind, f"{kind}_{n}") for kind in ("aircraft", "oiltank", "overpass", "playground") for n in range(2)]
        files = {f"{kind}/JPEGImages/{stem}.jpg": None for kind, stem in pairs}
        return files | {f"{kind}/Annotation/xml/{stem}.xml": voc(kind) for kind, stem in pairs}
    files = {f"JPEGImages-trainval/{n}.jpg": None for n in range(3)}
    files |= {f"Annotations/Horizontal Bounding Boxes/{n}.xml": voc("golffield") for n in range(3)}
    return files | {"ImageSets/Main/train.txt": "0\n2\n", "ImageSets/Main/val.txt": "1\n"}


@pytest.mark.parametrize(
    ("name", "expected"), [("nwpu-vhr10", [(8, 4), (2, 1)]), ("RSOD", [(6, 6), (2, 2)]), ("DIOR", [(2, 2), (1, 1)])]
)
def test_a_download_gives_two_splits_that_share_no_picture(datasets_dir, name, expected):
    make(datasets_dir / name, download_of(name), format="dota")
    splits = [Dataset(f"{name.lower()}.yaml").split(split) for split in ("train", "val")]
    assert [(len(split.pictures), split.object_count()) for split in splits] == expected
    assert not set.intersection(*({picture.path for picture in split.pictures} for split in splits))
