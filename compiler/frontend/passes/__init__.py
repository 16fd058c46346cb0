"""Rewrites that keep what a model computes. After all of them, in this order, it can be scheduled."""

from collections.abc import Callable

from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.passes.alignment import align_channels
from accelc.compiler.frontend.passes.colours import merge_colours
from accelc.compiler.frontend.passes.fusion import fuse_pointwise
from accelc.compiler.frontend.passes.kernels import normalize_kernels
from accelc.compiler.frontend.passes.moves import merge_moves
from accelc.compiler.frontend.passes.ordering import order_ops
from accelc.compiler.frontend.passes.selections import fold_into_producers, fold_selections
from accelc.compiler.frontend.passes.stem import pair_stem_pixels, saturate_inputs
from accelc.compiler.frontend.passes.warps import fold_warp_coefficients, project_before_warps

PASSES: tuple[tuple[str, Callable[[ImportedModel], ImportedModel]], ...] = (
    ("merge-colours", merge_colours),
    ("fuse", fuse_pointwise),
    ("saturate-inputs", saturate_inputs),
    ("fold-selections", fold_selections),
    ("fold-into-producers", fold_into_producers),
    ("merge-moves", merge_moves),
    ("fold-warp-coefficients", fold_warp_coefficients),
    ("project-before-warps", project_before_warps),
    ("normalize-kernels", normalize_kernels),
    ("align-channels", align_channels),
    ("pair-stem-pixels", pair_stem_pixels),
    ("order", order_ops),
)
