"""Any kind of input, as a series of samples that are read one at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.arrays import ARRAY_SUFFIXES, finite_floats, load_arrays, split_arrays
from accelc.compiler.inputs.dataset import DATASET_SUFFIXES, load_dataset
from accelc.compiler.inputs.examples import Example, box_examples
from accelc.compiler.inputs.generated import BLANK_SEEDS, generated_image
from accelc.compiler.inputs.images import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_images, read_frames
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.inputs.preprocessing import Placement, Preprocessor, from_planes, normalize
from accelc.errors import InputError
from accelc.golden.graph import Array

Source = str | os.PathLike[str] | Array | Mapping[str, Array]
"""A path, or the arrays that a .npy or .npz would hold."""


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    inputs: dict[str, Array]
    """By ONNX name, in the model's shapes."""
    picture: Array | None = None
    """As it was read, in 8-bit BGR."""
    placement: Placement | None = None


@dataclass(frozen=True)
class Samples:
    size: int
    read: Callable[[int], Sample]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Sample]:
        return map(self.read, range(self.size))

    def take(self, indices: Sequence[int]) -> "Samples":
        return Samples(len(indices), lambda index: self.read(indices[index]))


def picture_sample(name: str, picture: Array, preprocess: Preprocessor) -> Sample:
    inputs, placement = preprocess(picture)
    return Sample(name, inputs, picture, placement)


def example_samples(
    examples: Sequence[Example], ports: Sequence[InputPort], options: ImageOptions
) -> Samples:
    preprocess = Preprocessor(ports, options)
    return Samples(
        len(examples), lambda index: picture_sample(examples[index].name, examples[index].read(), preprocess)
    )


def image_samples(paths: Sequence[Path], ports: Sequence[InputPort], options: ImageOptions) -> Samples:
    return example_samples([Example(path) for path in paths], ports, options)


def _dataset_samples(path: Path, split: str, ports: Sequence[InputPort], options: ImageOptions) -> Samples:
    """A classifier of a detection data set's own classes gets the crops of its boxes, as in training."""
    dataset = load_dataset(path)
    images = dataset.images(split)
    own = options.decoder == "classes" and options.names == dataset.names
    crops = box_examples(images, dataset.names) if own else None
    return example_samples(crops, ports, options) if crops else image_samples(images, ports, options)


def array_samples(arrays: Array | Mapping[str, Array], ports: Sequence[InputPort], origin: str) -> Samples:
    batches = split_arrays(arrays, ports, origin)

    def read(index: int) -> Sample:
        name = f"{origin}[{index}]"
        return Sample(name, {port: finite_floats(batch[index], name) for port, batch in batches.items()})

    return Samples(len(batches[ports[0].name]), read)


def scaled_input(port: InputPort, image: Array, options: ImageOptions) -> Array:
    """An image in 0..1 as the model's input: unchanged, unless the options give the model's scale."""
    return from_planes(port, normalize(np.rint(255 * image), options) if options.says_scale else image)


def generated_samples(seeds: Sequence[int], ports: Sequence[InputPort], options: ImageOptions) -> Samples:
    preprocess = Preprocessor(ports, options) if options.steps and options.says_scale else None

    def read(index: int) -> Sample:
        name = f"generated image {seeds[index]}"
        # Blanks stand for the ends of the input's range, and the steps would turn them all to grey.
        if preprocess and seeds[index] not in BLANK_SEEDS:
            image = generated_image(preprocess.shape._replace(channels=3), seeds[index])
            return Sample(name, preprocess(np.dstack(list(np.rint(255 * image).astype(np.uint8))))[0])
        images = (
            generated_image(port.image_shape, seeds[index] + 1009 * place) for place, port in enumerate(ports)
        )
        inputs = {
            port.name: scaled_input(port, image, options) for port, image in zip(ports, images, strict=True)
        }
        return Sample(name, inputs)

    return Samples(len(seeds), read)


def as_path(source: Source | None) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None


def is_video(source: Source) -> bool:
    path = as_path(source)
    return path is not None and path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def open_samples(
    source: Source, ports: Sequence[InputPort], options: ImageOptions, split: str = "val"
) -> Samples:
    """Arrays, an image, a folder of images, or one split of a data set."""
    if isinstance(source, np.ndarray | Mapping):
        return array_samples(source, ports, "input")
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    suffix = path.suffix.lower()
    if path.is_dir():
        return image_samples(list_images(path), ports, options)
    if suffix in ARRAY_SUFFIXES:
        return array_samples(load_arrays(path), ports, str(path))
    if suffix in DATASET_SUFFIXES:
        return _dataset_samples(path, split, ports, options)
    if suffix in IMAGE_SUFFIXES:
        return image_samples([path], ports, options)
    raise InputError(
        f"cannot use {path}: give an image, a folder of images, a data-set YAML, a .npy or an .npz"
    )


def stream_samples(source: Source, ports: Sequence[InputPort], options: ImageOptions) -> Iterable[Sample]:
    """Whatever `open_samples` takes, or the frames of a video."""
    path = as_path(source)
    if path is None or not is_video(path):
        return open_samples(source, ports, options)
    preprocess = Preprocessor(ports, options)
    return (
        picture_sample(f"{path}[{index}]", frame, preprocess) for index, frame in enumerate(read_frames(path))
    )
