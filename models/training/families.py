"""The networks that can be trained. Reading this table needs no torch."""

FAMILIES = {
    "ecsmv3-yolo": "accelc.models.training.ecsmv3",
    "yolo11n": "accelc.models.training.yolo11_family:YOLO11N",
    "siri-yolo": "accelc.models.training.yolo11_family:SIRI_YOLO",
    "ga-yolo11": "accelc.models.training.yolo11_family:GA_YOLO11",
    "msam-yolov5": "accelc.models.training.msam_yolov5",
    "kpa-vit": "accelc.models.training.kpa_vit",
}
"""Each module, or object in one, is a `detector.Family`."""
