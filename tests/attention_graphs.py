"""Float graphs of attention and normalization, written directly in the accelerator's operations."""

import numpy as np

from accelc.golden.graph import (
    Activation,
    Add,
    Concat,
    Constant,
    Conv,
    Gather,
    Graph,
    Layer,
    MatMul,
    Multiply,
    Reduce,
    Shape,
    Slice,
    Transpose,
    Upsample,
)
from accelc.hw.layout import blocks_of


class Sketch:
    def __init__(self, rng, shape):
        self.rng, self.inputs, self.ops = rng, {"x": Shape(*shape)}, []
        self.shapes = dict(self.inputs)

    def add(self, kind, sources, shape, /, bias=0.0, **fields):
        name = f"{kind.__name__.lower()}{len(self.ops)}"
        if issubclass(kind, Layer):
            fields["bias"] = np.full(shape[0], bias, np.float32)
        self.ops.append(kind(name=name, sources=tuple(sources), shape=Shape(*shape), **fields))
        self.shapes[name] = Shape(*shape)
        return name

    def graph(self, *outputs):
        return Graph(self.inputs, tuple(self.ops), outputs)

    def mix(self, x, matrix, **fields):
        weights = np.asarray(matrix, np.float32)[:, :, None, None]
        return self.add(Conv, [x], (len(weights), *self.shapes[x][1:]), weights=weights, **fields)

    def linear(self, x, outputs, gain=1):
        inputs = self.shapes[x].channels
        return self.mix(x, self.rng.normal(0, gain * inputs**-0.5, (outputs, inputs)))

    def plus(self, x, y, sign=1, **fields):
        weights = np.tile(np.float32([1, sign]), (self.shapes[x].channels, 1))
        return self.add(Add, [x, y], self.shapes[x], weights=weights, **fields)

    def times(self, x, y):
        return self.add(Multiply, [x, y], self.shapes[x])

    def reduce(self, x, kind, **fields):
        return self.add(Reduce, [x], (1, *self.shapes[x][1:]), kind=kind, **fields)

    def softmax(self, x):
        powers = self.plus(x, self.reduce(x, "max"), -1, activation=Activation("exp", (0,)))
        ones = np.ones((1, self.shapes[x].channels))
        return self.times(powers, self.mix(powers, ones, activation=Activation("power", (-1, 1, 1))))

    def layer_norm(self, x):
        count = self.shapes[x].channels
        centred = self.plus(x, self.mix(x, np.full((1, count), 1 / count)), -1)
        root = Activation("power", (-0.5, count**0.5, -np.inf))
        return self.times(centred, self.reduce(centred, "squares", bias=count * 1e-5, activation=root))

    def product(self, first, second):
        return self.add(MatMul, [first, second], (self.shapes[second].width, *self.shapes[first][1:]))

    def transpose(self, x):
        return self.add(Transpose, [x], self.shapes[x][::-1])

    def words(self, x):
        channels, height, width = self.shapes[x]
        return np.arange(blocks_of(channels) * height * width).reshape(-1, height, width)

    def gather(self, sources, words, channels=None):
        return self.add(Gather, sources, (channels or 8 * len(words), *words.shape[1:]), words=words)

    def attention(self, x, heads, size, sharpness=2):
        _, height, width = self.shapes[x]
        qkv = self.linear(self.layer_norm(x), 3 * heads * size, (sharpness / size**0.5) ** 0.5)
        parts = self.words(qkv).reshape(3, heads, size // 8, -1).swapaxes(1, 2)
        queries, keys, values = (self.gather([qkv], words) for words in parts)
        mixed = self.product(self.softmax(self.product(queries, keys)), self.transpose(values))
        merged = self.gather([mixed], self.words(mixed).swapaxes(0, 1).reshape(-1, height, width))
        return self.plus(x, self.linear(merged, self.shapes[x].channels))

    def _random_gather(self, x):
        rng, channels, words = self.rng, self.shapes[x].channels, self.words(x)
        match rng.integers(7):
            case 0:
                return self.gather([x], words.reshape(len(words), 1, -1), channels)
            case 1:
                return self.gather([x], words.swapaxes(1, 2), channels)
            case 2:
                return self.gather([x], np.roll(words[:, ::-1, ::2], 2, axis=2), channels)
            case 3:
                return self.gather([x], np.pad(words, ((0, 0), (1, 2), (2, 1)), "edge"), channels)
            case 4:
                other = self.linear(x, channels)
                return self.gather([x, other], np.concatenate([words, words + words.size], 2), channels)
            case 5 if channels >= 8:
                return self.gather([x], rng.choice(words[: channels // 8].ravel(), (2, 3, 5)))
        return self.gather([x], words[:, :1, :1], channels)

    def _random_view(self, x):
        x = self.linear(x, 16)
        _, height, width = self.shapes[x]
        match self.rng.integers(3):
            case 0:
                return self.add(Concat, [x, self.linear(x, 5)], (21, height, width))
            case 1:
                return self.add(Slice, [x], (7, height, width), start=8)
        return self.add(Upsample, [x], (16, height, 2 * width))

    def random_step(self, x):
        rng, (channels, height, width) = self.rng, self.shapes[x]
        match rng.integers(10):
            case 0:
                return self.softmax(self.linear(x, int(rng.integers(2, 40)), 3))
            case 1:
                return self.layer_norm(self.linear(x, int(rng.integers(4, 40))))
            case 2:
                return self.transpose(x)
            case 3:
                return self.product(x, x if rng.random() < 0.5 else self.linear(x, channels))
            case 4:
                return self.product(x, self.gather([x], self.words(x)[:, -1:], channels))
            case 5:
                shape = [size if rng.random() < 0.5 else 1 for size in self.shapes[x]]
                constant = self.add(Constant, [], shape, values=rng.normal(size=shape).astype("f"))
                return (self.plus if rng.random() < 0.5 else self.times)(x, constant)
            case 6 if height * width < 100:
                return self.attention(x, int(rng.integers(1, 4)), int(rng.choice([8, 16])))
            case 7:
                return self._random_view(x)
        return self._random_gather(x)


def random_attention_graph(seed):
    rng = np.random.default_rng(seed)
    sketch, x = Sketch(rng, rng.integers(1, [30, 8, 30]).tolist()), "x"
    for _ in range(rng.integers(2, 6)):
        x = sketch.random_step(x)
    return sketch.graph(x)
