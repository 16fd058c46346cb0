"""Pictures and video with their boxes drawn."""

import colorsys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cv2

from accelc.compiler.files import replacing
from accelc.compiler.inputs.images import DRAWN_MARK, open_video
from accelc.compiler.inputs.samples import Sample, is_video
from accelc.errors import InputError
from accelc.golden.graph import Array

Records = Sequence[Mapping[str, Any]]

GOLDEN_RATIO = 0.618
FONT = cv2.FONT_HERSHEY_SIMPLEX
DEFAULT_FRAME_RATE = 25


def draw_boxes(picture: Array, records: Records) -> Array:
    canvas = picture.copy()
    size = max(max(canvas.shape) / 1200, 0.4)
    for record in reversed(records):
        left, top, right, bottom = map(round, record["box"])
        colour = [255 * part for part in colorsys.hsv_to_rgb(record["class"] * GOLDEN_RATIO % 1, 0.6, 1)]
        label, stroke = f"{record['name']} {record['score']:.2f}", max(round(2 * size), 1)
        (width, height), descent = cv2.getTextSize(label, FONT, size, stroke)
        base = max(top, height + descent)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, stroke + 1)
        cv2.rectangle(canvas, (left, base - height - descent), (left + width, base), colour, cv2.FILLED)
        cv2.putText(canvas, label, (left, base - descent), FONT, size, (0, 0, 0), stroke, cv2.LINE_AA)
    return canvas


@contextmanager
def annotating(
    source: Path, folder: Path, written: list[Path]
) -> Iterator[Callable[[Sample, Records], None]]:
    """Gives a function that draws a sample into `folder`, as a JPEG or as the next frame of one video."""
    writer: cv2.VideoWriter | None = None
    taken: set[str] = set()

    def new_path(original: Path, suffix: str) -> Path:
        # Images of different folders, or of different kinds, may share a stem.
        stem = original.stem if original.stem.casefold() not in taken else f"{original.stem}-{len(taken)}"
        taken.add(stem.casefold())
        written.append(folder / f"{stem}{DRAWN_MARK}{suffix}")
        return written[-1]

    def draw_picture(sample: Sample, records: Records) -> None:
        assert sample.picture is not None
        _, encoded = cv2.imencode(".jpg", draw_boxes(sample.picture, records))
        with replacing(new_path(Path(sample.name), ".jpg")) as partial:
            partial.write_bytes(encoded.tobytes())

    def draw_frame(sample: Sample, records: Records) -> None:
        nonlocal writer
        assert sample.picture is not None
        if writer is None:
            rate = open_video(source).get(cv2.CAP_PROP_FPS) or DEFAULT_FRAME_RATE
            partial = stack.enter_context(replacing(new_path(source, ".mp4"))).resolve()
            writer = cv2.VideoWriter(
                str(partial), cv2.VideoWriter.fourcc(*"mp4v"), rate, sample.picture.shape[1::-1]
            )
            stack.callback(writer.release)
            if not writer.isOpened():
                raise InputError(f"cannot write {written[-1]}: this OpenCV has no MPEG-4 encoder")
        writer.write(draw_boxes(sample.picture, records))

    with ExitStack() as stack:
        yield draw_frame if is_video(source) else draw_picture
