"""GridSample over an affine grid, however the exporter spelled that grid."""

import math

import numpy as np

from accelc.compiler.frontend.folding import RESHAPES
from accelc.compiler.frontend.inference import invalid
from accelc.compiler.frontend.limits import Limit
from accelc.compiler.frontend.placement import arrange, image_shape
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.tail import RuntimeFailure, Session
from accelc.compiler.frontend.traversal import postorder
from accelc.compiler.frontend.values import Value
from accelc.golden.graph import Array, Shape, Warp

COEFFICIENTS = 6
# Linear in all their operands together, and in one operand while the others are constants.
JOINTLY_LINEAR = ("Add", "Sub", "Sum", "Concat")
LINEAR_IN_ANY = ("Mul", "MatMul", "Einsum")
LINEAR_IN_FIRST = (
    *RESHAPES,
    *(
        "AffineGrid",
        "Div",
        "Expand",
        "Gather",
        "Gemm",
        "Neg",
        "ReduceSum",
        "Slice",
        "Split",
        "Tile",
        "Transpose",
    ),
)
# Of the grid's largest coordinate: what float32 rounding explains.
TOLERANCE = 2e-6

AFFINE_GRID = Limit(
    "the grid must be affine in the row and column, "
    f"and linear in one tensor of at most {COEFFICIENTS} values"
)
ONE_IMAGE = Limit("the input must be one 2-D image")


def is_linear(source: Source, node: Node) -> bool:
    variables = [name for name in node.inputs if name and name not in source.constants]
    if node.op_type == "Cast":
        return source.is_float(node.outputs[0])
    if node.op_type in LINEAR_IN_FIRST:
        return variables == [node.inputs[0]]
    return node.op_type in JOINTLY_LINEAR or (node.op_type in LINEAR_IN_ANY and len(variables) == 1)


def grid_recipe(source: Source, grid: str) -> tuple[list[str], list[Node]]:
    """The values that a grid is a linear function of, and the nodes between them and it."""
    nodes: dict[str, Node] = {}

    def operands(name: str) -> list[str]:
        node = source.producers.get(name)
        if node is None or not is_linear(source, node):
            return []
        if math.prod(source.shapes.get(name, ())) == COEFFICIENTS and name != grid:
            return []
        nodes[name] = node
        return source.variables(node)

    names = [] if grid in source.constants else postorder([grid], operands)
    steps = dict.fromkeys(nodes[name] for name in names if name in nodes)
    return [name for name in names if name not in nodes], list(steps)


def fit_plane(grid: Array) -> Array:
    """The six coefficients of a [height, width, 2] grid."""
    rows, columns = np.indices(grid.shape[:2]).reshape(2, -1)
    basis = np.stack([columns, rows, np.ones_like(rows)], 1).astype(np.float64)
    points = grid.reshape(-1, 2).astype(np.float64)
    AFFINE_GRID.require(np.isfinite(points).all())
    coefficients = np.linalg.lstsq(basis, points)[0]
    AFFINE_GRID.require(np.abs(basis @ coefficients - points).max() <= TOLERANCE * np.abs(points).max())
    return np.asarray(coefficients.T.ravel())


def measure_grid(call: Call, theta: str, nodes: list[Node]) -> tuple[Array, Array]:
    """The grid's coefficients for a theta of zero, and their matrix, by running its nodes on unit vectors."""
    grid, shape = call.node.inputs[1], call.source.shapes[theta]
    probes = np.eye(math.prod(shape) + 1, math.prod(shape), -1)
    try:
        session = Session(call.source.extract(nodes, [theta], [grid]).SerializeToString())
        planes = [fit_plane(session.run({theta: probe.reshape(shape)})[grid][0]) for probe in probes]
    except RuntimeFailure as error:
        raise invalid(call.node, str(error)) from error
    return planes[0], (np.array(planes[1:]) - planes[0]).T


@converts(
    "GridSample",
    becomes="Warp. The grid may be a constant, an AffineGrid, or products and sums that mean the same",
    limits=(ONE_IMAGE, AFFINE_GRID),
    choices={"mode": ("linear", "bilinear"), "padding_mode": ("zeros", "border")},
    # Its two values are the old and the new name of one mode.
    inert=("mode",),
)
def grid_sample(call: Call, *, align_corners: int = 0, padding_mode: str = "zeros") -> Value:
    x, builder = call.value(), call.builder
    ONE_IMAGE.require(len(x.shape) == 4 and x.shape[0] == 1)
    sources = [arrange(builder, x, image_shape(x.shape))]
    # From -1..1 to pixels.
    sizes = np.array([x.shape[3], x.shape[2]])
    scale = (sizes - bool(align_corners)).repeat(3) / 2
    centre = np.outer((sizes - 1) / 2, [0, 0, 1]).ravel()
    thetas, nodes = grid_recipe(call.source, call.node.inputs[1])
    if thetas:
        theta = call.values[thetas[0]]
        AFFINE_GRID.require(len(thetas) == 1 and theta.size <= COEFFICIENTS)
        constant, matrix = measure_grid(call, thetas[0], nodes)
        # Least squares leaves rounding noise where a coefficient is zero.
        matrix[np.abs(matrix) < TOLERANCE * np.abs(matrix).max(1, keepdims=True)] = 0
        sources.append(builder.mix(arrange(builder, theta, Shape(theta.size, 1, 1)), scale[:, None] * matrix))
    else:
        constant = fit_plane(call.constant(1)[0])
    offsets, clamp = scale * constant + centre, padding_mode == "border"
    return Value(
        builder.add(Warp, sources, image_shape(call.shape), offsets=offsets, clamp=clamp), call.shape
    )
