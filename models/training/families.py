"""The networks that can be trained. Reading this table needs no torch."""

FAMILIES = {"ecsmv3-yolo": "accelc.models.training.ecsmv3"}
"""Each module is a `detector.Family`."""
