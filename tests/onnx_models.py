"""Builds small ONNX models for tests, by hand or at random."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

CHANNELS = (1, 3, 4, 8, 12, 16, 17, 24)
SIDES = (1, 2, 3, 5, 6, 8, 9, 12)


class Net:
    """Each method takes the names of values and returns the name of its result."""

    def __init__(self, seed=0, opset=20):
        self.rng = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.constants = [], [], []

    def input(self, *shape, name=None, element=onnx.TensorProto.FLOAT):
        name = name or f"input{len(self.inputs) or ''}"
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, value):
        """Floats become float32 and Python integers int64. Other NumPy types stay."""
        array = np.asarray(value)
        name = f"constant{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(array.astype("f") if array.dtype == "d" else array, name)
        )
        return name

    def op(self, op_type, *inputs, outputs=1, **attributes):
        """An input that is not a name becomes a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [f"{op_type.lower()}{len(self.nodes)}{'_' * index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def shape(self, name):
        graph = onnx.shape_inference.infer_shapes(self.model(name), strict_mode=True).graph
        return tuple(dim.dim_value for dim in graph.output[0].type.tensor_type.shape.dim)

    def weights(self, *shape):
        return self.rng.normal(0, 1 / np.sqrt(np.prod(shape[1:])), shape)

    def conv(self, x, channels, kernel=1, group=1, **attributes):
        """Keeps the size, unless the attributes say otherwise."""
        kernel = (kernel, kernel) if isinstance(kernel, int) else kernel
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [(k - 1) // 2 for k in kernel] + [k // 2 for k in kernel])
        weights = self.weights(channels, self.shape(x)[1] // group, *kernel)
        return self.op("Conv", x, weights, self.rng.normal(0, 0.3, channels), group=group, **attributes)

    def dense(self, x, outputs):
        weights = self.weights(outputs, int(np.prod(self.shape(x))))
        return self.op("Gemm", self.op("Flatten", x), weights, self.rng.normal(0, 0.3, outputs), transB=1)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def integers(self, low, high, count=2):
        return self.rng.integers(low, high + 1, count).tolist()

    def model(self, *outputs):
        known = {value.name: value for value in self.inputs}
        declared = [known.get(name, onnx.ValueInfoProto(name=name)) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, 1) for domain in {node.domain for node in self.nodes} - {""}]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, path, *outputs):
        onnx.save(onnx.shape_inference.infer_shapes(self.model(*outputs)), path)
        return path


def run_onnxruntime(model, feeds):
    """The outputs of a file or a ModelProto, by name, with no rewriting of its nodes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


# Each step below takes a [1, channels, height, width] value and returns another.


def random_window(net, x, largest, pool=False):
    """A kernel that may be larger than the map, with enough padding for one output."""
    kernel = net.integers(1, largest)
    dilations = [1, 1] if pool else [net.pick(1, 1, 2), net.pick(1, 1, 3)]
    extents = (np.array(kernel) - 1) * dilations + 1
    missing = np.maximum(extents - net.shape(x)[2:], 0)
    before = net.rng.integers(0, extents)
    after = np.maximum(net.rng.integers(0, extents), missing - before)
    strides = [net.pick(1, 1, 2), net.pick(1, 1, 2, 3)]
    return kernel, {"strides": strides, "dilations": dilations, "pads": [*before.tolist(), *after.tolist()]}


def plain_conv(net, x):
    return net.conv(x, net.pick(*CHANNELS), net.pick(1, 3), strides=net.pick([1, 1], [1, 1], [2, 2]))


def any_conv(net, x):
    channels = net.shape(x)[1]
    group = net.pick(1, channels, *(size for size in (2, 3, 4) if channels % size == 0))
    kernel, window = random_window(net, x, 5)
    return net.conv(
        x, group * net.pick(1, 1, 2) if group > 1 else net.pick(*CHANNELS), kernel, group, **window
    )


def depthwise(net, x):
    channels, stride = net.shape(x)[1], net.pick(1, 1, 2)
    padding = net.pick("SAME_UPPER", "SAME_LOWER")
    return net.conv(x, channels, net.pick(3, 3, 5, 9), channels, strides=[stride] * 2, auto_pad=padding)


def transposed_conv(net, x):
    kernel, strides = net.integers(1, 4), net.integers(1, 2)
    weights = net.weights(net.pick(1, 3, 8), net.shape(x)[1], *kernel).swapaxes(0, 1)
    pads = [net.pick(0, (size - 1) // 2) for size in kernel * 2]
    extra = [net.pick(0, stride - 1) for stride in strides]
    return net.op("ConvTranspose", x, weights, strides=strides, pads=pads, output_padding=extra)


def pool(net, x):
    kernel, window = random_window(net, x, 5, pool=True)
    op_type, more = net.pick(("MaxPool", {}), ("AveragePool", {"count_include_pad": net.pick(0, 1)}))
    # Before opset 22, onnx infers another size than onnxruntime computes for some ceil_mode windows.
    ceil_mode = net.pick(0, 1) if net.opset >= 22 else 0
    return net.op(op_type, x, kernel_shape=kernel, ceil_mode=ceil_mode, **window, **more)


def pyramid_pool(net, x):
    pools = [net.op("MaxPool", x, kernel_shape=[size] * 2, pads=[size // 2] * 4) for size in (9, 5)]
    return net.conv(net.op("Concat", *pools, x, axis=1), net.pick(*CHANNELS))


def activation(net, x):
    slopes = net.rng.uniform(-0.5, 0.5, (net.shape(x)[1], 1, 1))
    plain = [(name,) for name in ("Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Mish", "Gelu")]
    op_type, *rest = net.pick(*plain, ("Tanh",), ("Clip", -0.5, 1.5), ("Clip", 0.0, 6.0), ("PRelu", slopes))
    return net.op(op_type, net.conv(x, len(slopes)) if net.pick(0, 1) else x, *rest)


def silu(net, x):
    return net.op("Mul", x, net.op("Sigmoid", x))


def batch_norm(net, x):
    channels = net.shape(x)[1]
    gain, variance = net.rng.uniform(0.5, 1.5, (2, channels))
    return net.op("BatchNormalization", x, gain, *net.rng.normal(0, 0.3, (2, channels)), variance)


def with_constant(net, x):
    _, channels, height, width = net.shape(x)
    shape = net.pick((), (channels, 1, 1), (1, channels, 1, 1), (height, width), (width,))
    constant = net.rng.uniform(0.5, 1.5, shape) * net.pick(1, -1)
    op_type = net.pick("Add", "Sub", "Mul", "Div")
    return net.op(op_type, *((x, constant) if op_type == "Div" or net.pick(0, 1) else (constant, x)))


def residual(net, x):
    branch = net.conv(net.op("Relu", net.conv(x, net.pick(*CHANNELS), 3)), net.shape(x)[1])
    return net.op(net.pick("Add", "Add", "Sub", "Max"), *net.pick((x, branch), (branch, x)))


def squeeze_excite(net, x):
    pooled = net.op("GlobalAveragePool", x) if net.pick(0, 1) else net.op("ReduceMax", x, [2, 3])
    gate = net.op("HardSigmoid", net.conv(net.op("Relu", net.conv(pooled, 4)), net.shape(x)[1]))
    return net.op(net.pick("Mul", "Mul", "Add"), *net.pick((x, gate), (gate, x)))


def pixel_attention(net, x):
    summary = net.op("Concat", net.op("ReduceMean", x, [1]), net.op("ReduceMax", x, [1]), axis=1)
    return net.op(net.pick("Mul", "Sub"), x, net.op("Sigmoid", net.conv(summary, 1, 3)))


def concat(net, x):
    parts = [x, net.conv(x, net.pick(*CHANNELS)), net.conv(x, net.pick(*CHANNELS), 3)]
    return net.op("Concat", *net.rng.permutation(parts)[: net.pick(2, 3)], axis=1)


def concat_maps(net, x):
    return net.op("Concat", x, net.conv(x, net.shape(x)[1]), axis=net.pick(2, 3))


def split(net, x):
    first, second = net.integers(1, 12)
    left, right = net.op("Split", net.conv(x, first + second), [first, second], axis=1, outputs=2)
    return net.op("Concat", right, net.conv(left, first, 3, first), left, axis=1)


def crop(net, x):
    axis = net.pick(1, 2, 3)
    start, step = int(net.rng.integers(net.shape(x)[axis])), net.pick(1, 1, 2, -1)
    return net.op("Slice", x, [start], [1000 * step], [axis], [step])


def channel_shuffle(net, x):
    x = net.conv(x, net.pick(4, 12, 16))
    shape = net.shape(x)
    groups = net.op("Transpose", net.op("Reshape", x, [1, 2, -1, *shape[2:]]), perm=[0, 2, 1, 3, 4])
    return net.op("Reshape", groups, shape)


def pad(net, x):
    mode = net.pick("constant", "constant", "edge", "reflect", "wrap")
    top, left, bottom, right = (min(net.pick(0, 1, 2), size - 1) for size in net.shape(x)[2:] * 2)
    return net.op("Pad", x, [0, 0, top, left, 0, 0, bottom, right], net.pick(0.0, 0.0, 0.7), mode=mode)


def space_to_depth(net, x):
    _, _, height, width = net.shape(x)
    x = net.op("Pad", net.conv(x, net.pick(1, 3, 4)), [0, 0, 0, 0, 0, 0, height % 2, width % 2])
    if net.pick(0, 1):
        return net.op("SpaceToDepth", x, blocksize=2)
    corners = ([0, 0], [1, 0], [0, 1], [1, 1])
    return net.op("Concat", *(net.op("Slice", x, at, [999] * 2, [2, 3], [2, 2]) for at in corners), axis=1)


def depth_to_space(net, x):
    return net.op("DepthToSpace", net.conv(x, net.pick(4, 12)), blocksize=2, mode=net.pick("DCR", "CRD"))


def upsample(net, x):
    scales = [1.0, 1.0, net.pick(1.0, 2.0), net.pick(2.0, 3.0)]
    return net.op("Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def resize(net, x):
    return net.op(
        "Resize",
        *(x, "", "", [*net.shape(x)[:2], *net.integers(1, 14)]),
        mode=net.pick("nearest", "linear"),
        nearest_mode=net.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        coordinate_transformation_mode=net.pick(
            "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
    )


def channels_last_dense(net, x):
    moved = net.op("Transpose", x, perm=[0, 2, 3, 1])
    outputs = net.pick(*CHANNELS)
    mixed = net.op(
        "Add", net.op("MatMul", moved, net.weights(outputs, net.shape(x)[1]).T), net.weights(outputs)
    )
    return net.op("Transpose", net.op("Relu", mixed), perm=[0, 3, 1, 2])


def affine_warp(net, x):
    _, channels, height, width = net.shape(x)
    if min(height, width) == 1:
        return x
    theta = net.op(
        "Conv", net.op("GlobalAveragePool", x), 0.2 * net.weights(6, channels, 1, 1), np.eye(2, 3).ravel()
    )
    corners = net.pick(0, 1)
    grid = net.op("AffineGrid", net.op("Reshape", theta, [1, 2, 3]), net.shape(x), align_corners=corners)
    warped = net.op("GridSample", x, grid, align_corners=corners, padding_mode=net.pick("zeros", "border"))
    return net.conv(warped, net.pick(*CHANNELS))


STEPS = (
    *(plain_conv, plain_conv, any_conv, any_conv, depthwise, transposed_conv, pool, pool, pyramid_pool),
    *(activation, activation, silu, batch_norm, with_constant, residual, squeeze_excite, pixel_attention),
    *(concat, concat_maps, split, crop, channel_shuffle, pad, space_to_depth, depth_to_space),
    *(upsample, resize, channels_last_dense, affine_warp),
)


# Tokens are [batch, tokens, channels].


def linear(net, x, outputs):
    return net.op(
        "Add", net.op("MatMul", x, net.weights(outputs, net.shape(x)[-1]).T), net.weights(outputs) / 3
    )


def to_tokens(net, x):
    return net.op("Transpose", net.op("Reshape", x, [0, 0, -1]), perm=[0, 2, 1])


def from_tokens(net, tokens, size):
    return net.op("Reshape", net.op("Transpose", tokens, perm=[0, 2, 1]), [1, -1, *size])


def layer_norm(net, x):
    channels = net.shape(x)[-1]
    return net.op("LayerNormalization", x, net.rng.uniform(0.5, 1.5, channels), net.weights(channels) / 3)


def self_attention(net, x, heads, size, bias=None):
    batch, count, channels = net.shape(x)
    joint = net.op("Reshape", linear(net, x, 3 * heads * size), [batch, count, 3, heads, size])
    joint = net.op("Transpose", joint, perm=[2, 0, 3, 1, 4])
    q, k, v = (net.op("Gather", joint, index) for index in range(3))
    scores = net.op("MatMul", net.op("Mul", q, size**-0.5), net.op("Transpose", k, perm=[0, 1, 3, 2]))
    weights = net.op("Softmax", scores if bias is None else net.op("Add", scores, bias), axis=-1)
    mixed = net.op("Transpose", net.op("MatMul", weights, v), perm=[0, 2, 1, 3])
    return linear(net, net.op("Reshape", mixed, [batch, count, -1]), channels)


def attention(net, x):
    tokens = to_tokens(net, net.conv(x, net.pick(8, 12, 17)))
    mixed = self_attention(net, layer_norm(net, tokens), net.pick(1, 2, 3), net.pick(3, 8, 12))
    return from_tokens(net, net.op("Add", tokens, mixed), net.shape(x)[2:])


def gram_product(net, x):
    flat = net.op("Reshape", x, [0, 0, -1])
    gram = net.op("Div", net.op("MatMul", flat, to_tokens(net, x)), float(np.prod(net.shape(x)[1:])))
    return net.op("Reshape", net.op("MatMul", gram, flat), net.shape(x))


def softmax(net, x):
    return net.conv(net.op(net.pick("Softmax", "LogSoftmax"), x, axis=net.pick(1, 2, 3)), net.pick(*CHANNELS))


def normalization(net, x):
    x, gains = net.conv(x, 12, 3), net.rng.uniform(0.5, 1.5, 12)
    return net.pick(
        lambda: net.op("InstanceNormalization", x, gains, gains - 1, epsilon=0.1),
        lambda: net.op("GroupNormalization", x, gains, gains - 1, num_groups=net.pick(1, 3), epsilon=0.1),
        lambda: net.op("LpNormalization", x, axis=1, p=net.pick(1, 2)),
        lambda: net.op(
            "LayerNormalization", x, np.ones(net.shape(x)[3]), axis=net.pick(1, 2, 3), epsilon=0.1
        ),
    )()


def quotient(net, x):
    summary = net.op(
        net.pick("ReduceL2", "ReduceL1", "ReduceSumSquare"), x, net.pick([1], [2], [3], [1, 3], [2, 3])
    )
    divisor = net.op(net.pick("Sqrt", "Identity", "Log"), net.op("Add", summary, 3.0))
    return net.conv(net.op("Div", x, divisor), net.pick(*CHANNELS))


def scramble(net, x):
    """Any reshape, transpose and reshape."""
    rest, factors = int(np.prod(net.shape(x))), []
    for _ in range(3):
        factors.append(net.pick(*(size for size in range(1, 25) if rest % size == 0)))
        rest //= factors[-1]
    x = net.op("Reshape", x, net.pick([*factors, rest], net.shape(x)))
    x = net.op("Transpose", x, perm=net.rng.permutation(4).tolist())
    return net.conv(net.op("Reshape", x, [1, -1, *net.shape(x)[2:]]), net.pick(*CHANNELS), net.pick(1, 3))


ATTENTION_STEPS = (attention, gram_product, softmax, normalization, quotient, scramble, scramble)


def save_random_model(path, seed, steps=STEPS, length=5):
    """A model that runs whole on the accelerator, with awkward sizes and inputs near -1..1."""
    net = Net(seed, opset=22)
    x = net.input(1, net.pick(*CHANNELS), net.pick(*SIDES), net.pick(*SIDES))
    values = []
    for _ in range(length):
        if max(net.shape(x)[2:]) > 2 * max(SIDES):
            x = net.conv(x, net.pick(*CHANNELS), 3, strides=[2, 2])
        x = net.pick(*steps)(net, x)
        values.append(x)
    last = net.dense(x, 10) if net.pick(0, 0, 1) else x
    return net.save(path, *dict.fromkeys([last, net.pick(*values)]))
