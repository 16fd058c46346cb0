"""Training a classifier, and a detector whose pictures are filtered."""

import json
import shutil

import numpy as np
import pytest
import torch
from drawn_data import SIZE, WIDTH

import accelc
from accelc import InputError
from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.examples import Example
from accelc.compiler.inputs.images import read_image
from accelc.compiler.inputs.options import options_from_metadata
from accelc.compiler.inputs.preprocessing import Preprocessor
from accelc.compiler.inputs.samples import open_samples
from accelc.models.networks import NETWORKS
from accelc.models.training import augmentation, batches
from accelc.models.training.checkpoint import load_checkpoint
from accelc.models.training.data import load_training_data
from accelc.models.training.onnx_files import load_detector
from accelc.models.training.recipe import Recipe

SMALL = {"size": SIZE, "width": WIDTH, "batch": 8, "validate_every": 100}


def ports_of(name):
    return [InputPort(port, (1, 3, SIZE, SIZE), port) for port in NETWORKS[name].inputs]


@pytest.fixture
def folders(data, tmp_path):
    for split, source in (("train", data.train), ("valid", data.validation)):
        for example, labels in zip(source.examples, source.labels, strict=True):
            folder = tmp_path / "par classe" / split / data.names[labels.classes[0]]
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(example.file, folder)
    return tmp_path / "par classe"


@pytest.fixture(scope="module")
def classifier(data, tmp_path_factory):
    return accelc.train("kpa-vit", data.file, tmp_path_factory.mktemp("run"), epochs=8, heads=2, **SMALL)


@pytest.fixture(scope="module")
def exported(classifier):
    return accelc.export(classifier.checkpoint, classifier.checkpoint.with_suffix(".onnx"))


def test_a_classifier_learns_from_the_crops_of_boxes(classifier, exported, data):
    assert classifier.scores == {"top1": 1, "commonest": 0.5}
    assert "top-1 1.0000" in classifier.describe()
    assert accelc.evaluate(exported, data.file).figures == classifier.scores


def test_a_build_with_two_inputs_takes_pictures(exported, data, tmp_path):
    build = tmp_path / "build"
    report = accelc.compile(exported, output=build).as_json()
    assert report["programs"] == 1 and report["sqnr_db"] > 30
    assert json.loads((build / "manifest.json").read_text())["image_options"]["key_parts"] == [16, 0.7]
    assert accelc.evaluate(build, data.file).figures["top1"] == 1
    (found,) = accelc.run(build, data.validation.examples[0].file).classes
    assert found["name"] in data.names


def test_classes_are_matched_by_name(exported, data, tmp_path):
    swapped = shutil.copytree(data.file.parent, tmp_path / "swapped") / data.file.name
    swapped.write_text(swapped.read_text().replace("tear, hole", "hole, tear"))
    assert accelc.evaluate(exported, swapped).figures["top1"] == 0
    swapped.write_text(swapped.read_text().replace("hole, tear", "a, b, c"))
    with pytest.raises(InputError, match="has 3 classes, and the model 2"):
        accelc.evaluate(exported, swapped)


def test_fine_tuning_on_class_folders_keeps_each_class(classifier, exported, folders, tmp_path):
    tuned = accelc.train("kpa-vit", folders, tmp_path / "run", source=exported, epochs=0)
    before, after = load_detector(classifier.checkpoint), load_checkpoint(tuned.checkpoint)
    assert after.detector.names == ("hole", "tear")
    assert torch.equal(after.detector.module.classify.weight, before.module.classify.weight.flip(0))
    assert b"accelc.ranges" in accelc.export(tuned.checkpoint, tmp_path / "model.onnx").read_bytes()


def test_what_a_classifier_refuses(classifier, data, tmp_path):
    checkpoint = classifier.checkpoint
    with pytest.raises(InputError, match="prune takes detectors"):
        accelc.prune(checkpoint, data.file, tmp_path, ratio=0.3)
    with pytest.raises(InputError, match="no 5x5"):
        accelc.normalize(checkpoint, data.file, tmp_path)
    with pytest.raises(InputError, match="has weights for 64 pixels"):
        accelc.export(checkpoint, tmp_path / "model.onnx", size=96)
    with pytest.raises(InputError, match="has weights for 64 pixels"):
        accelc.train("kpa-vit", data.file, tmp_path, source=checkpoint, size=96)
    for options in ({"mosaic": 0.5}, {"start_size": 64}, {"pretrained": True}, {"attention": "se"}):
        with pytest.raises(InputError, match="leave"):
            accelc.train("kpa-vit", data.file, tmp_path, **options)


def test_bad_class_folders_are_refused(folders, tmp_path):
    def refused(message, network="kpa-vit"):
        with pytest.raises(InputError, match=message):
            accelc.train(network, folders, tmp_path / "run", **SMALL)

    refused("a detector needs boxes", "msam-yolov5")
    nested = shutil.copytree(folders / "valid" / "hole", folders / "train" / "tear" / "monday")
    refused("not directly in a class's folder")
    shutil.rmtree(nested)
    (folders / "valid" / "hole").rename(folders / "valid" / "rust")
    refused("none of the classes")
    (folders / "train" / "hole").rename(folders / "train" / "1")
    (folders / "valid" / "rust").rename(folders / "valid" / "0")
    refused("none of the classes")
    shutil.rmtree(folders / "train" / "1")
    refused("has one class")
    shutil.rmtree(folders / "valid")
    refused("needs the folders train and val")


def test_a_crop_has_a_margin_within_its_picture(data):
    file = data.train.examples[0].file
    np.testing.assert_array_equal(
        Example(file, "", (0, 0.25, 0.75, 0.5)).read(), read_image(file)[12:36, :53]
    )
    assert Example(file, "", (1, 1, 1, 1)).read().shape == (4, 4, 3)


def test_only_its_own_classifier_is_calibrated_on_crops(data):
    options = options_from_metadata(NETWORKS["kpa-vit"].metadata)
    for names, whole in ((data.names, False), (("cat", "dog"), True)):
        samples = open_samples(
            data.file, ports_of("kpa-vit"), accelc.image_options(names=names).over(options)
        )
        assert (samples.read(0).picture.shape == (SIZE, SIZE, 3)) == whole


@pytest.mark.parametrize("name", ["kpa-vit", "msam-yolov5"])
def test_training_preprocesses_as_a_build_does(name, data, monkeypatch):
    def plain(split, index, *_):
        return augmentation._scene(split, index, SIZE)

    monkeypatch.setattr(batches, "augmented", plain)
    monkeypatch.setattr(batches, "cropped", plain)
    options = options_from_metadata(NETWORKS[name].metadata)
    split = load_training_data(data.file, SIZE, options).train
    epoch = batches.Batches(split, Recipe(batch=2), 0, SIZE)
    images, _ = next(epoch.inputs(NETWORKS[name], torch.device("cpu")))
    inputs, _ = Preprocessor(ports_of(name), options)(split.examples[epoch.members[0][1]].read())
    np.testing.assert_allclose(images[1:], np.concatenate(list(inputs.values()), 1), atol=1e-6)


def test_msam_yolov5_trains_and_is_pruned(data, tmp_path):
    trained = accelc.train("msam-yolov5", data.file, tmp_path / "run", epochs=3, **SMALL | {"width": 0.5})
    assert trained.history[-1]["loss"] < trained.history[0]["loss"]
    pruned = accelc.prune(trained.checkpoint, data.file, tmp_path / "pruned", ratio=0.4, epochs=0)
    assert pruned.parameters < 0.8 * trained.parameters
    detector = load_detector(pruned.checkpoint)
    assert len(detector.anchors) == 18
    assert detector.options.steps == {"denoise": (2.5,), "retinex": (15, 80, 250)}
