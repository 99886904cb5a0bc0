"""Folders, class files and pixel types that could be misread with no error."""

import numpy as np
import pytest
from PIL import Image

from reader import ArgumentError, DataError, DataReader, sources
from tests.support import everything

COMPOSED, DECOMPOSED = "caf\xe9", "cafe\u0301"


@pytest.fixture
def folders(picture, tmp_path):
    def make(*names):
        for name in names:
            picture(f"set/{name}/a.png")
        return tmp_path / "set"

    return make


def ids_by_folder(source):
    return dict(zip((path.split("/")[-2] for path in source.paths), everything(source)["labels"].tolist()))


@pytest.mark.parametrize("names", [list(map(str, range(12))), ["00", "01", "10"], ["3", "20240101"], ["1.0", "10.0"]])
def test_numbered_folders_are_their_own_ids(folders, names):
    source, wanted = sources.images(root := folders(*names)), {name: int(float(name)) for name in names}
    assert (ids_by_folder(source), len(source.classes)) == (wanted, max(wanted.values()) + 1)
    for classes in (source, len(source.classes)):
        assert ids_by_folder(sources.images(root, classes=classes)) == wanted
        assert ids_by_folder(sources.images(source.paths, classes=classes)) == wanted
    assert list(ids_by_folder(sources.images(root, classes=sorted(names))).values()) == list(range(len(names)))
    with pytest.raises(DataError, match="none of the classes"):
        sources.images(root, classes=len(source.classes) - 1)


def test_minus_one_and_plus_one(folders):
    source = sources.images(root := folders("+1", "-1"))
    assert ids_by_folder(source) == ids_by_folder(sources.images(root, classes=source)) == {"-1": 0, "+1": 1}


@pytest.mark.parametrize(
    "names",
    [
        ["-1", "0", "1"],
        ["01", "1"],
        ["1", "9" * 20],
        ["1", "10", "2", "other"],
        ["Cat", "cat"],
        ["cat", "cat."],
        ["test", "train"],
        ["train2017", "val2017"],
        ["seg_pred", "seg_test", "seg_train"],
        ["Testing Set", "TrainingSet"],
        ["images", "masks_png"],
        ["train", "train_masks"],
        ["train"],
    ],
)
def test_doubtful_folders_must_be_listed(folders, names):
    root = folders(*names)
    with pytest.raises(DataError, match="classes="):
        sources.images(root)
    assert ids_by_folder(sources.images(root, classes=names)) == {name: i for i, name in enumerate(names)}
    assert set(ids_by_folder(sources.images(root, classes=dict.fromkeys(names, 1))).values()) == {1}


@pytest.mark.parametrize(
    ("names", "best"),
    [
        (["test/cat", "train/cat"], "train"),
        (["cat", "dog", "val/cat"], "val"),
        (["pets/cat", "pets/dog"], "pets"),
        (["images", "annotations"], "images"),
    ],
)
@pytest.mark.parametrize("classes", [None, 2, ["cat", "dog"]])
def test_a_layout_is_refused_with_the_folder_to_open(folders, names, best, classes):
    with pytest.raises(DataError, match=rf"Open \S+/set/{best}\b"):
        sources.images(folders(*names), classes=classes)


@pytest.mark.parametrize(
    "names", [["bus", "train"], ["test_tube", "train_station"], ["invalid", "valid"], ["mask", "no_mask"], ["0", "A"]]
)
def test_classes_that_only_sound_like_a_layout(folders, names):
    assert sources.images(folders(*names)).classes == names


def test_names_that_look_alike_are_one_class(folders, write):
    root = folders(COMPOSED, DECOMPOSED, "tea", "@eaDir")
    source = sources.images(root)
    assert (source.classes, ids_by_folder(source)) == ([COMPOSED, "tea"], {COMPOSED: 0, DECOMPOSED: 0, "tea": 1})
    names = write(f"\ufefftea\n\ufeff{DECOMPOSED}\n".encode(), "names.txt")
    for path in (root, source.paths):
        assert everything(sources.images(path, classes=names))["labels"].tolist() == [1, 1, 0]
    assert everything(sources.images(root, classes=[DECOMPOSED, COMPOSED, "tea"]))["labels"].tolist() == [0, 1, 2]
    with pytest.raises(DataError, match=r"line 2.*classes="):
        sources.images(root, classes=write("tea\nTea\n", "names.txt"))


@pytest.mark.parametrize(
    "text",
    [
        "path: .\nnames:\n  0: cat\n  1: dog\n",
        "nc: 2\nnames: [cat, dog]\n",
        "- cat\n- dog\n",
        '["cat", "dog"]',
        '{\n"cat": 0,\n"dog": 1\n}',
        "{0: 'cat',\n 1: 'dog'}",
        "id,name\n0,cat\n1,dog\n",
        "cat,0\ndog,1\n",
        "1 cat\n2 dog\n",
        "n01\tcat\nn02\tdog\n",
        "cat,dog\n",
        "classes = 2\ntrain = list\n",
        "item {\n id: 1\n name: 'cat'\n}\n",
    ],
)
def test_other_formats_are_no_names_or_paths(folders, write, text):
    file = write(text, "other.txt")
    with pytest.raises(DataError, match=r"other\.txt looks like.*classes="):
        sources.boxes(folders("a"), classes=file)
    with pytest.raises(DataError, match=r"other\.txt"):
        sources.images(file)


@pytest.mark.parametrize(
    "names", [["1 euro", "2 euro"], ["tench, Tinca tinca", "fox"], ["[", "=", "{", "</s>"], ["[PAD]", "[UNK]"], "01"]
)
def test_odd_names_are_still_names(folders, write, names):
    write("0 .5 .5 .1 .1", str(folders("a") / "a/a.txt"))
    assert sources.boxes(folders("a"), classes=write("\n".join(names), "names.txt")).classes == list(names)


def test_a_dict_of_numbers_renumbers_ids_in_files(folders, write):
    root, classes = folders("a"), {3: 1, 7: 0}
    write("3 .5 .5 .1 .1", "set/a/a.txt")
    assert everything(sources.boxes(root, classes=classes))["boxes"][0, 0, 4] == 1
    assert everything(sources.images(write("set/a/a.png\t7\n", "map"), classes=classes))["labels"].tolist() == [0]
    with pytest.raises(DataError, match="map the class 3"):
        sources.boxes(root, classes={7: 0})


def test_label_files_that_are_spelt_otherwise(picture, write, tmp_path):
    for image, label in ((f"{DECOMPOSED}.png", f"{COMPOSED}.txt"), ("B.png", "b.txt"), ("c.png", "c.png.txt")):
        picture(image), write("\ufeff0 .5 .5 .1 .1\n\ufeff1 .5 .5 .1 .1".encode(), label)
    picture("b.png")
    assert everything(sources.boxes(tmp_path))["count"].tolist() == [0, 2, 2, 2]


def test_what_would_be_read_as_background_or_not_at_all(folders, write):
    root = folders("images/train", "images/test", "masks")
    write("0 .5 .5 .1 .1", "set/images/train/a.txt")
    with pytest.raises(DataError, match="masks holds annotations"):
        sources.boxes(root)
    with pytest.raises(DataError, match="test has a label file"):
        sources.boxes(root / "images")
    with pytest.raises(ArgumentError, match="part='valid'"):
        sources.boxes(root / "images/train", part="valid")
    write(b"\0\0", "set/masks/a.heic")
    assert sources.images(root / "masks").skipped == 1
    write(b"\0\0", "set/masks/b.heic")
    with pytest.raises(DataError, match=r"b\.heic"):
        sources.images(root / "masks")


@pytest.mark.parametrize(
    ("name", "values", "outcome"),
    [
        ("a.tif", np.float32([0, 0.25, 1]), [0, 64, 255]),
        ("a.pfm", np.float32([0, 0.25, 1]), [0, 64, 255]),
        ("a.tif", np.int32([0, 7, 255]), [0, 7, 255]),
        ("a.png", np.uint16([0, 257, 65535]), [0, 1, 255]),
        ("a.tif", np.float32([0, 200]), "floats from 0 to 200"),
        ("a.tif", np.float32([-1, 1]), "floats from -1 to 1"),
        ("a.tif", np.float32([0, np.nan]), "nan"),
        ("a.tif", np.float32([0, 0.001]), "black"),
        ("a.tif", np.int32([0, 4000]), "32-bit"),
        ("a.tif", np.int32([-5, 5]), "signed"),
        ("a.png", np.uint16([0, 200]), "black"),
        ("a.png", np.uint8([[0, 0, 0, 0], [0, 0, 0, 255]]), "alpha"),
    ],
)
def test_each_type_of_pixel_has_one_range(picture, tmp_path, name, values, outcome):
    picture(name, values[None])
    reader = DataReader(sources.images(tmp_path), 1)
    if isinstance(outcome, str):
        with pytest.raises(DataError, match=f"{name}.*{outcome}"):
            next(iter(reader))
    else:
        assert next(iter(reader))["features"].tolist() == [[[outcome]] * 3]


def test_signed_bytes_do_not_wrap(picture, tmp_path):
    picture("a.tif", np.uint8([[251, 5]]), tiffinfo={339: 2})
    with pytest.raises(DataError, match="from -5 to 5"):
        everything(sources.images(tmp_path))


def test_a_jpeg_is_no_mask(picture, tmp_path):
    picture("a.png"), picture("a-label.jpg", Image.new("L", (8, 6)))
    with pytest.raises(DataError, match="JPEG"):
        everything(sources.masks(tmp_path))


@pytest.mark.parametrize(("stored", "listed"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_a_listed_path_is_found_in_either_unicode_form(folders, write, stored, listed):
    folders(stored)
    assert everything(sources.images(write(f"set/{listed}/a.png\t1\n", "map")))["labels"].tolist() == [1]


@pytest.mark.parametrize("spelling", ["2.0", "2.000000e+00"])
def test_a_map_file_may_write_ids_as_floats(folders, write, spelling):
    folders("a")
    path = write(f"set/a/a.png\t{spelling}\n", "map")
    assert everything(sources.images(path))["labels"].tolist() == [2]
    assert everything(sources.images(path, classes={2: 0}))["labels"].tolist() == [0]


@pytest.mark.parametrize("spelling", ["2.5", "-1", "nan", "inf", "1e20"])
def test_a_map_file_refuses_other_numbers(folders, write, spelling):
    folders("a")
    with pytest.raises(DataError, match=r"line 1: .*must be a whole number"):
        sources.images(write(f"set/a/a.png\t{spelling}\n", "map"))


def test_a_code_fence_is_no_class(folders, write):
    with pytest.raises(DataError, match="looks like Markdown"):
        sources.images(folders("cat", "dog"), classes=write("```text\ncat\ndog\n```\n", "names"))


def test_an_empty_data_file_is_named(write):
    with pytest.raises(DataError, match=r"set\.data is empty"):
        sources.images(write("", "set.data"))
