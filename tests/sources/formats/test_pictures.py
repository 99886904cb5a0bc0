"""Finding, labelling and decoding image files."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

from reader import (
    ArgumentError,
    DataError,
    DataReader,
    Flip,
    Normalize,
    OneHotBoxes,
    RandomCrop,
    RegionGrid,
    Resize,
    StateError,
    sources,
)
from reader.cli import app
from reader.sources.formats.pictures import decoding
from tests.support import everything


def served(source, *chain, **transforms):
    (minibatch,) = DataReader(source, len(source), shuffle=False, transforms={"features": list(chain), **transforms})
    return minibatch


def test_a_folder_for_each_class(picture, write, tmp_path):
    pixels = [picture("cat/a.PNG"), picture("cat/deep/b.jpg", format="BMP"), picture("dog/c", format="PPM")]
    pixels.append(picture("dog/d.webp", lossless=True))
    (tmp_path / "ant").mkdir()
    write(b"\0\0", ".DS_Store"), write("text", "dog/notes.txt"), write(b"\0", "dog/._d.jpg")
    source = sources.images(tmp_path)
    assert (source.classes, source.skipped) == (["ant", "cat", "dog"], 3)
    for rows in (served(source), everything(source)):
        assert np.array_equal(rows["features"], np.transpose(pixels, (0, 3, 1, 2)))
        assert rows["labels"].tolist() == [1, 1, 2, 2]
    grey = served(sources.images(tmp_path, color="grey", classes=["dog", "cat"]))
    assert np.array_equal(grey["features"][0, 0], Image.fromarray(pixels[0]).convert("L"))
    assert grey["labels"].tolist() == [1, 1, 0, 0]


def test_darknet_lists_match_whole_words(picture, write):
    names = ["1_cat.png", "2_bobcat.png", "hot_dog/3.png", "4_hot_dog.png"]
    for name in names:
        picture(name)
    write("\r\n".join(["# a comment", *names, ""]), "train.list"), write("cat\nbobcat\n\ndog\nhot_dog\n", "labels.txt")
    data = write("classes = 4\ntrain = train.list\n; note\nlabels=labels.txt\n", "set.data")
    assert everything(sources.images(data))["labels"].tolist() == [0, 1, 3, 3]
    for line, message in (("cat/dog.png", r"the classes \['cat', 'dog'\]"), ("cats.png", "none of the classes")):
        write(f"1_cat.png\n{line}\n", "train.list")
        with pytest.raises(DataError, match=f"train.list, line 2.*{message}"):
            sources.images(data)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("damage", "message"), [("cut", "cannot be read"), ("size", "Resize"), ("huge", "over the limit")]
)
def test_a_bad_image_is_named_at_its_minibatch(picture, tmp_path, monkeypatch, workers, damage, message):
    for index in range(6):
        picture(f"{index}.jpg", (41, 40) if index == 4 and damage != "cut" else (40, 40))
    if damage == "cut":
        (tmp_path / "4.jpg").write_bytes((tmp_path / "4.jpg").read_bytes()[:-300])
    monkeypatch.setattr(decoding, "MOST_PIXELS", 1600 if damage == "huge" else 9999)
    seen = []
    with pytest.raises(DataError, match=f"4.jpg.*{message}"):
        seen.extend(DataReader(sources.images(tmp_path), 2, shuffle=False, num_workers=workers))
    assert len(seen) == 2


def test_views_and_state_over_images_of_any_size(picture, tmp_path):
    for index in range(6):
        picture(f"{index % 2}/{index}.png", (5 + index, 9))
    parts = [sources.images(tmp_path / name) for name in "01"]
    reader = DataReader(sources.split(sources.concat(*parts), [5, 1])[0], 2, transforms={"features": Resize((4, 4))})
    state = reader.state_dict()
    assert [minibatch["features"].shape[0] for minibatch in reader] == [2, 2, 1]
    for index in range(6):
        picture(f"{index % 2}/{index}.png", np.zeros((5 + index, 9, 3), np.uint8))
    with pytest.raises(StateError, match="fingerprint"):
        reader.load_state_dict(state)


def test_the_cache_keeps_to_its_budget(picture, tmp_path):
    pixels = [picture(f"{index}.png") for index in range(3)]
    source = sources.images(tmp_path, cache_bytes=2 * pixels[0].nbytes + 1)
    served(source)["features"][:] = 0
    for index in range(3):
        (tmp_path / f"{index}.png").unlink()
    assert np.array_equal(source.read([0, 1])["features"], np.transpose(pixels[:2], (0, 3, 1, 2)))
    with pytest.raises(DataError, match=r"2\.png"):
        source.read([2])


@pytest.fixture
def labelled(picture, write, tmp_path):
    def make(*texts):
        (tmp_path / "labels").mkdir(exist_ok=True)
        for index, text in enumerate(texts):
            picture(f"images/{index}.jpeg")
            if text is not None:
                write(text, f"labels/{index}.txt")
        return tmp_path / "images"

    return make


def test_boxes_in_each_form(labelled):
    source = sources.boxes(labelled("1 0.25 0.75 0.5 0.25\r\n0 0.375 0.625 0.125 0.125", None, ""))
    flipped = served(source, Flip(1), boxes=OneHotBoxes(2))
    assert flipped["count"].tolist() == [2, 0, 0]
    assert flipped["boxes"][0].tolist() == [[0.75, 0.75, 0.5, 0.25, 0, 1], [0.625, 0.625, 0.125, 0.125, 1, 0]]
    assert not flipped["boxes"][1:].any()
    grid = served(source, boxes=RegionGrid(2, 2, per_cell=2))["boxes"]
    assert grid[0, 1, 0].tolist() == [1, 0, 1, 0.5, 0.5, 0.5, 0.25, 1, 1, 0, 0.75, 0.25, 0.125, 0.125]
    assert np.count_nonzero(grid.any(-1)) == 1
    with pytest.raises(DataError, match=r"Sample 0.*per_cell"):
        served(source, boxes=RegionGrid(2, 2))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (None, {}, "no image has a box"),
        ("0 .5 .5 .1 .1\n" * 2, {"slots": 1}, "2 boxes, more than slots=1"),
        ("0 .5 .5 .1 .1\n0 .5 .5 .1", {}, "line 2.*5 numbers"),
        ("0 50 50 10 10", {}, "fractions of the image"),
        ("-1 .5 .5 .1 .1", {}, "class -1"),
        ("3 .5 .5 .1 .1", {"classes": 3}, "0 to 2"),
    ],
)
def test_boxes_refuses(labelled, text, options, message):
    with pytest.raises(DataError, match=message):
        sources.boxes(labelled(text), **options)


def test_tags_and_compared_pairs(labelled):
    assert served(sources.tagged(labelled("0 2\n2", None), classes=3))["labels"].tolist() == [[1, 0, 1], [0, 0, 0]]
    source = sources.compared(labelled("0 0.2\n0 0.9\n2 0.8", "1 0.7\n2 0.6"), classes=3)
    pair = served(source, Flip(1))
    assert pair["labels"].tolist() == [[[1, 0], [0, 1], [-1234, -1234]]]
    assert np.array_equal(pair["other"], everything(source)["other"][..., ::-1])


def test_super_resolution(picture, tmp_path):
    picture("a.png", (20, 30))
    pair = served(sources.super_resolution(tmp_path, 3), RandomCrop((6, 12)), Flip())
    assert pair["features"] == pytest.approx(pair["target"].reshape(1, 3, 2, 3, 4, 3).mean((3, 5)), abs=0.51)
    with pytest.raises(ArgumentError, match="does not divide"):
        served(sources.super_resolution(tmp_path, 3))


def test_masks_keep_their_classes(picture, tmp_path):
    mask = Image.fromarray(np.uint8([[0, 7], [200, 7]])).convert("P")
    mask.putpalette([9, 9, 9] * 256)
    picture("a.jpg", (2, 2)), picture("a-label.png", mask)
    assert served(sources.masks(tmp_path), Resize((2, 6)))["mask"].tolist() == [
        [[[0, 0, 0, 7, 7, 7], [200] * 3 + [7] * 3]]
    ]
    picture("b.jpg", (2, 2))
    with pytest.raises(DataError, match=r"b\.jpg needs just one mask"):
        sources.masks(tmp_path)


def test_show(labelled, tmp_path):
    arguments = [
        "show",
        str(labelled("0 0.5 0.5 0.5 0.5")),
        "--boxes",
        "--size",
        "64",
        "--out",
        str(tmp_path / "o.png"),
    ]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert Image.open(tmp_path / "o.png").getpixel((6 + 40, 6 + 47)) == (255, 0, 0)
    assert "--force" in CliRunner().invoke(app, arguments).stderr


@pytest.mark.filterwarnings("ignore:Palette images")
def test_awkward_images_decode_as_pillow_shows_them(shared, write):
    files = sorted((shared / "images").iterdir())
    assert len(files) > 30
    for file in files:
        shown = ImageOps.exif_transpose(Image.open(file))
        if shown.mode.startswith("I"):
            shown = Image.fromarray(np.rint(np.asarray(shown) / 257).astype(np.uint8))
        found = served(sources.images(write(str(file))))["features"][0]
        assert np.array_equal(found.transpose(1, 2, 0), shown.convert("RGB")), file


def test_coco(shared):
    known = json.loads((shared / "expected.json").read_text())["coco"]
    rows = served(sources.boxes(shared / "coco/images/train2017"), Resize((32, 32)))
    assert rows["count"].tolist() == [count or 0 for count in known["boxes_per_image_null_if_no_label_file"].values()]
    assert (rows["count"].sum(), rows["boxes"][..., :4].sum()) == (184, pytest.approx(known["xywh_sum"], abs=0.01))


def test_cntks_image_cases(shared):
    cases = [case for case in json.loads((shared / "cntk/cases.json").read_text()) if case["reader"] == "ImageReader"]
    faults = {
        "image_BadMap": "line 3.*1 column",
        "image_BadLabel": "line 2.*'blah'",
        "image_LabelOutOfRange": "line 4.*0 to 3",
    }
    assert len(cases) == 6
    for case in cases:
        options = {"section": case["config_section"], "minibatch_size": case["minibatch_size"]}
        if case["id"] in faults:
            with pytest.raises(DataError, match=faults[case["id"]]):
                DataReader.from_config_file(shared / "cntk" / case["config"], **options)
            continue
        (minibatch,) = DataReader.from_config_file(shared / "cntk" / case["config"], **options)
        by_line = minibatch["features"][np.argsort(minibatch.ids)][case["map_line_order"]]
        # CNTK's test prints each picture's planes as it stores them.
        wanted = np.array((shared / "cntk" / case["expected"]).read_text().split(), np.float32)
        assert (by_line.dtype, by_line.ravel().tolist()) == (np.float32, wanted.tolist()), case["id"]
        assert minibatch["labels"].argmax(1).tolist() == minibatch.ids.tolist()


def test_an_image_config_with_a_mean_file(picture, write, tmp_path):
    pixels = picture("a.png", (2, 2))
    write("a.png\t1\n", "map"), write("<m><data>" + "1 2 3 " * 4 + "</data></m>", "mean.xml")
    features = "width=2;height=2;channels=3;meanFile=mean.xml;mbFormat=nhwc"
    text = f"reader=[readerType=ImageReader;file=map;features=[{features}];labels=[labelDim=2]]"
    (minibatch,) = DataReader.from_config(text, root=tmp_path, minibatch_size=1)
    assert np.array_equal(minibatch["features"][0], pixels[..., ::-1] - [1, 2, 3])
    (halved,) = DataReader.from_config(text, root=tmp_path, minibatch_size=1, transforms={"features": Normalize(0, 2)})
    assert np.array_equal(halved["features"], minibatch["features"] / 2)


def test_masks_in_mirrored_folders_must_hold_class_ids(picture, tmp_path):
    for index, folder in enumerate("xy"):
        picture(f"i/{folder}/0.jpg", (1, 1)), picture(f"m/{folder}/0.png", np.full((1, 1, 3), index + 1, np.uint8))
    source = sources.masks(tmp_path / "i", tmp_path / "m")
    assert served(source)["mask"].ravel().tolist() == [1, 2]
    picture("m/y/0.png", np.uint8([[[255, 0, 0]]]))
    with pytest.raises(DataError, match=r"0\.png is no mask"):
        served(source)


def test_orientation_wherever_it_is_written(picture, tmp_path):
    picture("a.jpg", xmp=b'<x tiff:Orientation="6"/>')
    picture("b.png", (8, 6), exif=b"Exif\0\0garbagegarbage")
    assert served(sources.images(tmp_path))["features"].shape == (2, 3, 8, 6)


def test_lists_from_another_machine(picture, write, tmp_path, monkeypatch):
    picture("set/#1@2x.png"), write("0 .5 .5 .1 .1", "set/#1@2x.TXT"), write("#1@2x.png\n", "set/list")
    write("classes=3\ntrain=set\\list\n", "a.data")
    monkeypatch.chdir(tmp_path)
    source = pickle.loads(pickle.dumps(sources.boxes("a.data")))
    monkeypatch.chdir("/")
    assert (served(source)["count"].tolist(), len(source.classes)) == ([1], 3)
    with pytest.raises(ArgumentError, match="not only count"):
        sources.images(tmp_path / "set/list", classes=2)
    with pytest.raises(ArgumentError, match="color="):
        sources.concat(sources.images(tmp_path / "set"), sources.images(tmp_path / "set", color="bgr"))
