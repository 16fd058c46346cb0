"""Resize and Upsample."""

from accelc.compiler.frontend.operators.rearrangement import run_on
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value


@converts(
    "Resize",
    "Upsample",
    becomes="Upsample",
    choices={
        "mode": ("nearest",),
        "coordinate_transformation_mode": ("asymmetric", "half_pixel"),
        "antialias": (0,),
    },
    delegated=(
        "nearest_mode",
        "axes",
        "keep_aspect_ratio_policy",
        "scales",
        "coordinate_transformation_mode",
    ),
    inert=("cubic_coeff_a", "exclude_outside", "extrapolation_value"),
)
def resize(call: Call) -> Value:
    x = call.value()
    (picks,) = run_on(call, x.positions())
    return x.picking(picks)
