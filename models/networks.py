"""The networks that accelc defines. Reading this table needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class Network:
    module: str
    """Has `build(width)`, or `build(width, keep)` if the network is prunable."""
    size: int
    size_multiple: int
    outputs: tuple[str, ...]
    resize: str
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[float, float, float] = (255, 255, 255)
    prunable: bool = False
    more_options: Mapping[str, str] = field(default_factory=dict)
    """Image options beside those above."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """Each has the image's shape. With key parts, the layers depend on that, and `build` takes `size`."""
        return ("image", "parts") if "key_parts" in self.more_options else ("image",)

    @property
    def metadata(self) -> dict[str, str]:
        """The image options, spelled as on the command line."""
        return {
            "accelc.color": "rgb",
            "accelc.mean": ",".join(map(str, self.mean)),
            "accelc.std": ",".join(map(str, self.std)),
            "accelc.resize": self.resize,
        } | {f"accelc.{name}": value for name, value in self.more_options.items()}


def _detector(module: str, *, prunable: bool = False) -> Network:
    return Network(module, 416, 32, ("stride32", "stride16"), "letterbox", prunable=prunable)


def _anchor_free(module: str) -> Network:
    return Network(module, 640, 32, ("detections",), "letterbox", more_options={"decoder": "ultralytics"})


def _classifier(module: str) -> Network:
    return Network(module, 224, 1, ("logits",), "stretch", IMAGENET_MEAN, IMAGENET_STD)


NETWORKS = {
    "ecsmv3-yolo": _detector("accelc.models.ecsmv3_yolo", prunable=True),
    "yolov3-tiny": _detector("accelc.models.yolov3_tiny"),
    "yolo11n": _anchor_free("accelc.models.yolo11"),
    "siri-yolo": _anchor_free("accelc.models.siri_yolo"),
    "ga-yolo11": _anchor_free("accelc.models.ga_yolo11"),
    "msam-yolov5": Network(
        "accelc.models.msam_yolov5",
        640,
        32,
        ("stride8", "stride16", "stride32"),
        "letterbox",
        more_options={"denoise": "2.5", "retinex": "15,80,250"},
    ),
    "kpa-vit": replace(
        _classifier("accelc.models.kpa_vit"),
        size_multiple=16,
        more_options={"key_parts": "16,0.7", "decoder": "classes"},
    ),
    "resnet18": _classifier("accelc.models.resnet18"),
    "mobilenetv2": _classifier("accelc.models.mobilenetv2"),
}
