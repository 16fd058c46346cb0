import cv2
import numpy as np
import pytest
from PIL import Image

from accelc import InputError, image_options
from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.dataset import load_dataset
from accelc.compiler.inputs.images import list_images, read_image
from accelc.compiler.inputs.options import PRESETS, options_from_metadata
from accelc.compiler.inputs.preprocessing import Preprocessor

RGB = np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)
ORIENTATION = 0x0112


def test_pictures_as_people_save_them(tmp_path):
    grey, exif = RGB[..., 0], Image.Exif()
    exif[ORIENTATION] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(RGB).convert("RGBA").save(tmp_path / "фото 1.PNG")
    cv2.imwrite(str(tmp_path / "deep.png"), RGB[..., ::-1] * np.uint16(257))
    for name in ("turned.png", "фото 1.PNG", "deep.png"):
        np.testing.assert_array_equal(read_image(tmp_path / name), RGB[..., ::-1])
    Image.fromarray(grey).save(tmp_path / "grey.png")
    Image.fromarray(grey * np.uint16(257)).save(tmp_path / "deep grey.tif")
    for name in ("grey.png", "deep grey.tif"):
        np.testing.assert_array_equal(read_image(tmp_path / name), np.dstack([grey] * 3))
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "turned.jpg", exif=exif)
    assert read_image(tmp_path / "turned.jpg").shape == RGB.shape


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp"])
@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_a_corrupt_picture_is_named(suffix, share, tmp_path):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        read_image(path)


def test_a_folder_is_read_in_name_order_without_its_strays(tmp_path):
    for name in ("b.JPG", "a.png", "._a.png", "Thumbs.db", "a.boxes.jpg", ".cache/c.png", "more/c.jpeg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["a.png", "b.JPG", "c.jpeg"]


@pytest.mark.parametrize(
    ("resize", "rows"), [("stretch", range(32)), ("letterbox", range(6, 26)), ("letterbox-corner", range(20))]
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_preprocessing(resize, rows, channels_last):
    port = InputPort("x", (1, 32, 32, 3) if channels_last else (1, 3, 32, 32), "x", channels_last)
    preprocess = Preprocessor([port], image_options(color="rgb", mean="10,20,30", std=2, resize=resize))
    values, placement = preprocess(np.full((40, 64, 3), [50, 60, 70], np.uint8))
    expected = np.full((32, 32, 3), [52.0, 47, 42])
    expected[rows] = [30, 20, 10]
    np.testing.assert_array_equal(values["x"][0], expected if channels_last else expected.transpose(2, 0, 1))
    assert placement == (0, rows[0], 32, len(rows))


def test_options_override_a_preset_and_metadata_supplies_them():
    assert image_options(preset="YOLOX", color="Gray").given == PRESETS["yolox"].given | {"color": "grey"}
    export = {"author": "Ultralytics", "task": "detect", "names": "{0: 'tear', 1: 'hole'}"}
    assert options_from_metadata(export).given == PRESETS["ultralytics"].given | {"names": ("tear", "hole")}
    assert options_from_metadata({"names": "not a list"}).given == {}
    with pytest.raises(InputError, match="metadata, --std"):
        options_from_metadata({"accelc.std": "a lot"})


@pytest.mark.parametrize(
    "text",
    [
        "val: set/007\nnames: [no, 3]",
        "\ufeffvalid: set\\007\r\ntest: gone\r\nnames:\r\n  1: '3'\r\n  0: no\r\n",
        "path: set\nval: ['007']\nnames: [no, 3]",
        "val: ../set/007\nnames: [no, 3]",
        "val: set/list.txt\nnames: [no, 3]",
    ],
)
def test_data_sets_as_people_save_them(text, tmp_path):
    (tmp_path / "set/007").mkdir(parents=True)
    (tmp_path / "set/007/a.jpg").touch()
    (tmp_path / "set/list.txt").write_bytes(b"./007/a.jpg\r\n\r\n")
    (tmp_path / "data.yaml").write_bytes(text.encode())
    dataset = load_dataset(tmp_path / "data.yaml")
    assert dataset.images("val") == [tmp_path / "set/007/a.jpg"] and dataset.names == ("no", "3")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "does not describe"),
        ("a: [", "not valid YAML"),
        ("train: x", "no val split"),
        ("val: x", "does not exist"),
    ],
)
def test_a_bad_data_set_is_refused(text, cause, tmp_path):
    (tmp_path / "data.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path / "data.yaml").images("val")
