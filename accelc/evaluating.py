"""`accelc eval`: mAP or top-1, of an ONNX file in float or of a build on golden."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from tqdm import tqdm

from accelc.compiler.build import load_build
from accelc.compiler.float_model import FloatModel
from accelc.compiler.frontend.model import InputPort
from accelc.compiler.frontend.onnx_file import InputShapes
from accelc.compiler.inputs.dataset import load_dataset, split_spellings
from accelc.compiler.inputs.images import list_images
from accelc.compiler.inputs.options import CHOICES, ImageOptions, options_from_metadata
from accelc.compiler.inputs.samples import Sample, image_samples
from accelc.compiler.listings import table
from accelc.errors import InputError
from accelc.golden.graph import Array
from accelc.models.decoders import class_name, class_scores, detect
from accelc.models.labels import find_label_files, folder_classes, read_labels
from accelc.models.metrics import false_alarms_per_image, match, score_by_brightness, score_detections
from accelc.running import run_sample

CONFIDENCE = 0.001


class Subject(NamedTuple):
    label: str
    ports: tuple[InputPort, ...]
    options: ImageOptions
    outputs_for: Callable[[Sample], Mapping[str, Array]]

    def answers(self, images: Sequence[Path]) -> Iterator[tuple[Sample, Mapping[str, Array]]]:
        samples = image_samples(images, self.ports, self.options)
        for sample in tqdm(samples, unit="image", leave=False, delay=2, disable=None):
            yield sample, self.outputs_for(sample)


@dataclass(frozen=True)
class Scores:
    subject: str
    images: int
    figures: dict[str, Any]
    """`top1`; or `map50`, `map50_95`, `precision`, `recall`, `confidence`, `ap50` by class name,
    `false_alarms_per_image` and `by_brightness`."""

    def as_json(self) -> dict[str, Any]:
        return self.figures | {"images": self.images, "subject": self.subject}

    def describe(self) -> str:
        heading = f"{self.images:,} images, {self.subject}:"
        if "top1" in self.figures:
            return f"{heading} top-1 {self.figures['top1']:.4f}"
        classes = table(["class", "AP50"], [[name, f"{ap:.3f}"] for name, ap in self.figures["ap50"].items()])
        bands = table(
            ["brightness", "images", "mAP50", "false alarms an image"],
            [
                [
                    "{}-{}".format(*band["brightness"]),
                    band["images"],
                    "-" if band["map50"] is None else f"{band['map50']:.3f}",
                    f"{band['false_alarms_per_image']:.3f}",
                ]
                for band in self.figures["by_brightness"]
            ],
        )
        return (
            f"{classes}\n\n{bands}\n\n{heading} "
            + "mAP50 {map50:.4f}, mAP50-95 {map50_95:.4f}; precision {precision:.3f} and recall {recall:.3f} "
            "at confidence {confidence:.3f}, with {false_alarms_per_image:.3f} false alarms an image".format(
                **self.figures
            )
        )


def _open_subject(path: Path, input_shapes: InputShapes) -> Subject:
    if path.is_dir():
        if input_shapes:
            raise InputError("a build's input shapes are fixed: leave out --input-shape")
        build = load_build(path)
        return Subject(
            "on golden", build.interface.inputs, build.options, lambda sample: run_sample(build, sample)[0]
        )
    model = FloatModel(path, input_shapes)
    options = options_from_metadata(model.metadata)
    return Subject("in float", model.ports, options, lambda sample: model.run(sample.inputs))


def _open_data(path: Path, split: str) -> tuple[list[Path], tuple[str, ...] | None]:
    """The images, and the names of the classes if the data set has any."""
    if not path.is_dir():
        dataset = load_dataset(path)
        return dataset.images(split), dataset.names
    folder = next((path / name for name in split_spellings(split) if (path / name).is_dir()), path)
    if folder == path and (path / "train").is_dir() and any((path / "train").glob("*/")):
        raise InputError(f"{path} has no folder {split}: give --split")
    return list_images(folder), None


def _top1(subject: Subject, images: list[Path]) -> dict[str, Any]:
    truths: list[int] = []
    right = 0
    for index, (_, outputs) in enumerate(subject.answers(images)):
        scores = class_scores(outputs)
        truths = truths or folder_classes(images, subject.options.names, len(scores))
        right += int(scores.argmax()) == truths[index]
    return {"top1": right / len(images)}


def _average_precisions(subject: Subject, images: list[Path]) -> dict[str, Any]:
    options, matches, greys = subject.options, [], []
    for file, (sample, outputs) in zip(find_label_files(images), subject.answers(images), strict=True):
        assert sample.picture is not None
        found = detect(outputs, subject.ports[0].image_shape, options, sample, CONFIDENCE)
        if options.names and len(options.names) != found.class_count:
            raise InputError(
                f"the data set has {len(options.names)} classes, and the {options.decoder} decoder finds "
                f"{found.class_count} in the outputs: check --decoder, and that the model is for this data"
            )
        truth = read_labels(file, found.class_count)
        matches.append(match(found, truth._replace(boxes=truth.boxes * (sample.picture.shape[1::-1] * 2))))
        greys.append(float(cv2.cvtColor(sample.picture, cv2.COLOR_BGR2GRAY).mean()))
    if not any(image.truths.size for image in matches):
        raise InputError("every label file is empty, so there is nothing to score")
    scores = score_detections(matches)
    return scores._asdict() | {
        "ap50": {class_name(index, options): ap for index, ap in scores.ap50.items()},
        "false_alarms_per_image": false_alarms_per_image(matches, scores.confidence),
        "by_brightness": score_by_brightness(matches, greys, scores.confidence),
    }


def evaluate(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    split: str = "val",
    options: ImageOptions | None = None,
    input_shapes: InputShapes | None = None,
) -> Scores:
    """Scores an ONNX file or a build on a data-set YAML, or on a folder of class folders."""
    images, names = _open_data(Path(data), split)
    subject = _open_subject(Path(model), input_shapes or {})
    options = (options or ImageOptions()).over(subject.options)
    if options.decoder is None:
        raise InputError(f"the model's outputs need a decoder: give --decoder {'|'.join(CHOICES['decoder'])}")
    subject = subject._replace(options=replace(options, names=names or options.names))
    score = _top1 if options.decoder == "classes" else _average_precisions
    return Scores(subject.label, len(images), score(subject, images))
