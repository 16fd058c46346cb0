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
from accelc.compiler.inputs.dataset import open_split
from accelc.compiler.inputs.examples import Example, class_examples, class_numbers
from accelc.compiler.inputs.labels import find_label_files, read_labels
from accelc.compiler.inputs.options import CHOICES, ImageOptions, options_from_metadata
from accelc.compiler.inputs.samples import Sample, example_samples
from accelc.compiler.listings import table
from accelc.errors import InputError
from accelc.golden.graph import Array
from accelc.models.decoders import class_name, class_scores, detect
from accelc.models.metrics import (
    CONFIDENCE,
    describe_classes,
    false_alarms_per_image,
    match,
    score_by_brightness,
    score_classes,
    score_detections,
)
from accelc.running import run_sample


class Subject(NamedTuple):
    label: str
    ports: tuple[InputPort, ...]
    options: ImageOptions
    outputs_for: Callable[[Sample], Mapping[str, Array]]

    def answers(self, examples: Sequence[Example]) -> Iterator[tuple[Sample, Mapping[str, Array]]]:
        samples = example_samples(examples, self.ports, self.options)
        for sample in tqdm(samples, unit="image", leave=False, delay=2, disable=None):
            yield sample, self.outputs_for(sample)


@dataclass(frozen=True)
class Scores:
    subject: str
    images: int
    figures: dict[str, Any]
    """`top1` and `commonest`; or `map50`, `map50_95`, `precision`, `recall`, `confidence`, `ap50` by class
    name, `false_alarms_per_image` and `by_brightness`."""

    def as_json(self) -> dict[str, Any]:
        return self.figures | {"images": self.images, "subject": self.subject}

    def describe(self) -> str:
        heading = f"{self.images:,} images, {self.subject}:"
        if "top1" in self.figures:
            return f"{heading} {describe_classes(self.figures)}"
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


def _top1(subject: Subject, images: list[Path], names: tuple[str, ...] | None) -> Scores:
    """`names` are the data set's. The model's own decide each class's number, if they name them all."""
    examples, answers = class_examples(images, names), []
    labels, own = [str(example.label) for example in examples], subject.options.names
    names = own if names is None or set(labels) <= set(own or ()) else names
    truths: list[int] = []
    for _, outputs in subject.answers(examples):
        scores = class_scores(outputs)
        if examples[0].box and len(names or ()) != len(scores):
            raise InputError(
                f"the data set has {len(names or ())} classes, and the model {len(scores)}: check that the "
                "model is for this data"
            )
        truths = truths or class_numbers(labels, names, len(scores))
        answers.append(int(scores.argmax()))
    return Scores(subject.label, len(examples), score_classes(answers, truths))


def _average_precisions(subject: Subject, images: list[Path]) -> dict[str, Any]:
    options, matches, greys = subject.options, [], []
    answers = subject.answers([Example(image) for image in images])
    for file, (sample, outputs) in zip(find_label_files(images), answers, strict=True):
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
    """Scores an ONNX file or a build on a data-set YAML, or on a folder of class folders.

    A classifier is scored on the crops of a detection data set's boxes.
    """
    images, names = open_split(Path(data), split)
    subject = _open_subject(Path(model), input_shapes or {})
    options = (options or ImageOptions()).over(subject.options)
    if options.decoder is None:
        raise InputError(f"the model's outputs need a decoder: give --decoder {'|'.join(CHOICES['decoder'])}")
    if options.decoder == "classes":
        return _top1(subject._replace(options=options), images, names)
    subject = subject._replace(options=replace(options, names=names or options.names))
    return Scores(subject.label, len(images), _average_precisions(subject, images))
