"""Each block against values worked from its paper's equations."""

import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from accelc.errors import InputError
from accelc.models import kpa_vit, msam_yolov5
from accelc.models.export import export_model
from accelc.models.training.batches import Targets
from accelc.models.training.device import autocast, place
from accelc.models.training.kpa_vit import loss
from accelc.models.yolo_blocks import conv_silu


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def assert_values(found, expected):
    assert_close(found, torch.tensor(expected, dtype=found.dtype).view_as(found), atol=2e-4, rtol=0)


def pass_through(module):
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.eye_(layer.weight)
            if layer.bias is not None:
                layer.bias.zero_()
    return module


def test_the_embedding_of_equation_2():
    embedding = kpa_vit.Embedding(kpa_vit.Layout(rows=1, columns=2, channels=1))
    # The lift sums the three colours, and the patch convolution takes a mean.
    for layer, weight in ((embedding.lift, 1), (embedding.patch, 1 / (8 * 256))):
        layer.weight.fill_(weight)
        layer.bias.zero_()
    embedding.positions.copy_(torch.tensor([[[0.1], [0.2], [0.3]]]))
    image, parts = torch.zeros(2, 1, 3, 16, 32)
    image[..., :8], parts[..., :16], parts[..., 16:] = 4, 2, 5
    assert_values(embedding(image, parts), [3 + 0.1, 6 + 0.2, 15 + 0.3])


def test_the_embedding_in_training_precision_is_the_exported_one():
    embedding, inputs = kpa_vit.Embedding(kpa_vit.Layout(rows=4, columns=4)), torch.randn(2, 4, 3, 64, 64)
    exact = embedding(*inputs)
    place(embedding, inputs.device)
    with autocast(inputs.device):
        found = embedding(*(own.to(memory_format=torch.channels_last) for own in inputs))
    assert_close(found, exact, atol=0.02, rtol=0)


def test_the_heads_of_equations_3_and_5():
    # Heads have 4 channels, so scores are halved. The first head's are (ln 3, 0) and the second's (0, ln 4),
    # which give the weights (3/4, 1/4) and (1/5, 4/5).
    attention = pass_through(kpa_vit.MultiHead(8, 2))
    attention.value.weight *= 10
    attention.output.weight *= -1
    asking = torch.tensor([[[2 * math.log(3), 0, 0, 0, 0, 2 * math.log(4), 0, 0]]])
    answering = torch.tensor([[[1.0, 0, 0, 0, 1, 0, 0, 0], [0, 1, 0, 0, 0, 1, 0, 0]]])
    assert_values(attention(asking, answering), [-7.5, -2.5, 0, 0, -2, -8, 0, 0])


def test_the_block_of_equations_4_6_and_7():
    # A query of zeros takes the mean, (1, 2). The sums are (3, 4) and (1, 4), over their lengths 5 and √17.
    block = pass_through(kpa_vit.AttentionBlock(2, 1))
    block.widen.weight /= math.sqrt(2)
    found = block(torch.zeros(1, 2, 2), torch.tensor([[[2.0, 2], [0, 2]]]))
    units = [3 / 5, 4 / 5, 1 / math.sqrt(17), 4 / math.sqrt(17)]
    assert_values(found, [unit * (1 + math.erf(unit / math.sqrt(2))) / 2 for unit in units])


def test_cross_attention_asks_with_the_encoding_and_reads_the_embedding():
    network, (image, parts) = kpa_vit.build(0.2, (32, 32)).eval(), torch.rand(2, 1, 3, 32, 32)
    embedded = network.embedding(image, parts)
    decoded = network.decoders[0](network.encoders[0](embedded, embedded), embedded)
    decided = network.deciders[0](decoded, decoded)
    expected = network.classify(network.summary(decided.mean(1)[..., None, None])[..., 0, 0])
    assert_close(network(image, parts), expected)


def test_the_loss_of_equation_8():
    logits = torch.tensor([[1.0, 1, 2], [3, 1, 4]]).log()
    targets = Targets(torch.arange(2), torch.tensor([2, 1]), torch.zeros(2, 4))
    assert_values(loss(logits, targets, (), 224), -(math.log(2 / 4) + math.log(1 / 8)) / 2)


@pytest.mark.parametrize(("heads", "channels"), [(4, 192), (5, 200), (16, 256)])
def test_every_head_fills_whole_blocks(heads, channels):
    with torch.device("meta"):
        network = kpa_vit.build(heads=heads, blocks=2)
    assert network.embedding.positions.shape == (1, 197, channels)
    assert len(network.encoders) == len(network.decoders) == len(network.deciders) == 2


def test_msam_by_equations_8_and_9():
    # The sum has the channels (1, 3) and (2, 0). The first has the mean 2 and the maximum 3, so the channel
    # gates are σ(5 ln 3 / 5) = 3/4 and σ(0) = 1/2. That leaves (0.75, 2.25) and (1, 0), whose pixels have
    # the means (0.875, 1.125) and the maxima (1, 2.25). The spatial gate is σ(maximum - mean).
    join = msam_yolov5.Msam(2)
    for weight in join.parameters():
        weight.zero_()
    join.attention.squeeze.weight[0, 0] = 1
    join.attention.excite.weight[0, 0] = math.log(3) / 5
    join.attention.spatial.weight[0, :, 3, 3] = torch.tensor([-1, 1])
    shallow, deep = torch.tensor([[[2.0, 1], [1, -1]], [[-1, 2], [1, 1]]]).view(2, 1, 2, 1, 2)
    attended = torch.tensor([[0.75, 2.25], [1, 0]]) * torch.tensor([0.53121, 0.75491])
    shares = attended.sigmoid().view(1, 2, 1, 2)
    assert_values(join(shallow, deep), torch.cat([shallow * shares, deep * (1 - shares)], 1).tolist())


def test_a_separable_convolution_costs_what_equation_12_says():
    def products(layer):
        with FlopCounterMode(display=False) as counter:
            layer(torch.zeros(1, 16, 10, 10))
        return counter.get_total_flops() / 2

    assert products(conv_silu(16, 32, 3)) == 9 * 16 * 32 * 100
    assert products(msam_yolov5.separable(16, 32, 3)) == pytest.approx(9 * 16 * 32 * 100 * (1 / 32 + 1 / 9))


@pytest.mark.parametrize(("scale", "coarsest", "bottlenecks"), [("n", 256, 3), ("m", 768, 6), ("l", 1024, 9)])
def test_the_sizes_of_yolov5(scale, coarsest, bottlenecks):
    with torch.device("meta"):
        network = msam_yolov5.build(scale=scale)
    assert network.predictors[2].in_channels == coarsest
    assert len(network.stages[2][1].chain) == bottlenecks
    large = [name for name, weight in network.named_parameters() if weight.shape[2:] == (3, 3)]
    assert all(name.startswith("stages") or ".depthwise." in name for name in large)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("msam-yolov5", {"scale": "x"}, "choose from n, s, m, l"),
        ("msam-yolov5", {"heads": 2}, "--heads is for kpa-vit"),
        ("kpa-vit", {"blocks": 0}, "from 1 to 12"),
        ("kpa-vit", {"size": 100}, "multiple of 16"),
        ("kpa-vit", {"size": 1024}, "square of the number of parts"),
    ],
)
def test_bad_shapes_are_refused(name, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export_model(name, tmp_path / "model.onnx", **options)
