import numpy as np
import onnx
import pytest
from frontend_checks import checked
from onnx_models import Net

from accelc.compiler.frontend import limits
from accelc.compiler.frontend.importer import import_onnx
from accelc.errors import InputError


def two_convs(middle=lambda net, x: x, shape=(1, 3, 8, 8), opset=20):
    net = Net(opset=opset)
    x = net.op("Conv", net.input(*shape), net.weights(4, 3, 1, 1))
    return net.model(net.op("Conv", middle(net, x), net.weights(4, 4, 1, 1)))


@pytest.fixture
def refusal(tmp_path):
    def message(content, input_shapes=None):
        path = tmp_path / "model.onnx"
        path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
        with pytest.raises(InputError) as caught:
            import_onnx(path, input_shapes or {})
        assert str(path) in str(caught.value) and "\n" not in str(caught.value)
        return str(caught.value)

    return message


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(InputError, match="check the path"):
        import_onnx(tmp_path / "absent.onnx", {})
    with pytest.raises(InputError, match="not a file"):
        import_onnx(tmp_path, {})


def test_an_empty_file_and_other_formats(refusal):
    assert "empty" in refusal(b"")
    for content in (b"hello\n", b"PK\x03\x04" + bytes(99), b"\x89PNG\r\n\x1a\n", bytes(1000)):
        assert "not an ONNX model" in refusal(content)


def test_a_file_cut_at_any_length(refusal):
    content = two_convs().SerializeToString()
    for length in range(1, len(content)):
        assert "truncated" in refusal(content[:length])


def test_a_changed_byte_gives_a_model_or_one_error(tmp_path):
    content = two_convs(lambda net, x: net.op("MaxPool", net.op("Clip", x, 0.0, 6.0), kernel_shape=[2, 2]))
    content, rng, refused = content.SerializeToString(), np.random.default_rng(0), 0
    for at in range(len(content)):
        (tmp_path / "model.onnx").write_bytes(content[:at] + rng.bytes(1) + content[at + 1 :])
        try:
            import_onnx(tmp_path / "model.onnx", {})
        except InputError:
            refused += 1
    assert 0 < refused < len(content)


@pytest.mark.parametrize(
    ("middle", "words"),
    [
        (lambda net, x: net.op("Mystery", x, domain="com.example"), "nor the CPU can run"),
        (lambda net, x: net.op("Mystery", x, domain="com.example"), "com.example:Mystery"),
        (lambda net, x: net.op("Relu", x, alpha=2.0), "alpha"),
        (lambda net, x: net.op("Conv", x, np.full((4, 4, 1, 1), np.nan)), "NaN"),
        (lambda net, x: net.op("Conv", x, np.full((4, 4, 1, 1), np.inf)), "infinite"),
        (lambda net, x: net.op("Div", x, 0.0), "infinite"),
        (lambda net, x: net.op("Conv", x, np.ones((4, 5, 1, 1))), "channels"),
        (lambda net, x: net.op("Conv", x, np.ones((4, 4, 12, 12))), "not valid"),
        (lambda net, x: net.op("Add", x, "nowhere"), "'nowhere'"),
        (lambda net, x: net.op("Add", x, "add1"), "nothing before it makes"),
    ],
)
def test_what_cannot_run_is_named(refusal, middle, words):
    assert words in refusal(two_convs(middle))


@pytest.mark.parametrize(
    ("only", "words"),
    [
        (lambda net, x: net.op("Erf", x, name="odd one"), "Erf node 'odd one'"),
        (lambda net, x: net.op("Resize", x, "", [1.0, 1, 2, 2], mode="cubic"), "`mode` must be"),
        (lambda net, x: net.op("Pow", x, net.op("Sigmoid", x)), "exponent must be one constant"),
        (
            lambda net, x: net.op("MaxPool", x, kernel_shape=[1, 1], strides=[4, 4], auto_pad="SAME_UPPER"),
            "stride",
        ),
        (lambda net, x: net.op("Pad", x, [0, 0, 1, 1] * 2, -np.inf), "infinite padding"),
    ],
)
def test_a_model_with_nothing_for_the_accelerator_is_told_why(refusal, only, words):
    net = Net()
    assert words in refusal(net.model(only(net, net.input(1, 4, 8, 8))))


def test_an_attribute_that_no_converter_takes_is_refused(refusal):
    net = Net(opset=7)
    normalized = net.op("BatchNormalization", net.input(1, 4, 8, 8), *np.ones((4, 4, 8, 8)), spatial=0)
    assert "`spatial` must be 1" in refusal(net.model(normalized))


def test_a_shape_that_depends_on_the_data_cannot_feed_a_layer(refusal):
    def bright_rows(net, x):
        is_bright = net.op("Greater", net.op("ReduceMax", x, [0, 1, 3], keepdims=0), 0.0)
        return net.op("Relu", net.op("Compress", x, is_bright, axis=2, name="rows"))

    assert "shape that Compress node 'rows' gives depends on the data" in refusal(two_convs(bright_rows))


@pytest.mark.parametrize("opset", [6, 999])
def test_an_opset_out_of_range(refusal, opset):
    assert f"opset {opset}" in refusal(two_convs(opset=opset))


def test_input_shapes(refusal, tmp_path):
    model = two_convs(shape=("batch", 3, "height", -1))
    assert "--input-shape input=" in refusal(model)
    assert "does not fit" in refusal(model, {None: (1, 4, 8, 8)})
    assert "does not fit" in refusal(model, {None: (3, 8, 8)})
    assert "does not fit" in refusal(model, {None: (1, 3, 0, 8)})
    assert "'image'" in refusal(model, {"image": (1, 3, 8, 8)})
    for name in (None, "input"):
        assert checked(tmp_path / "model.onnx", input_shapes={name: (1, 3, 5, 7)}).outputs[0].shape == (
            1,
            4,
            5,
            7,
        )


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "large.onnx").open("wb") as stream:
        stream.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="256 MiB"):
        import_onnx(tmp_path / "large.onnx", {})


def test_too_many_nodes(refusal):
    model = two_convs()
    model.graph.node.extend([onnx.NodeProto(op_type="Relu")] * limits.MAX_NODES)
    assert "20,000 nodes" in refusal(model)


def test_functions_count_at_each_call(refusal):
    model = two_convs(lambda net, x: net.op("f0", x, domain="local"))
    for depth in range(40):
        calls = [onnx.helper.make_node(f"f{depth + 1}", [a], [b], domain="local") for a, b in ("xy", "yz")]
        model.functions.append(
            onnx.helper.make_function("local", f"f{depth}", "x", "z", calls, model.opset_import)
        )
    assert "20,000 nodes" in refusal(model)


@pytest.mark.parametrize(
    "model",
    [
        two_convs(shape=(1, 3, 100_000, 100_000)),
        two_convs(lambda net, x: net.op("Resize", x, "", [1.0, 1, 1e4, 1e4])),
        two_convs(lambda net, x: net.op("Add", x, net.op("ReduceSum", net.op("ConstantOfShape", [1 << 40])))),
    ],
)
def test_a_tensor_past_the_limit(refusal, model):
    assert "67,108,864 values" in refusal(model)


def with_external_data(folder, location=None):
    folder.mkdir()
    path = folder / "model.onnx"
    onnx.save(two_convs(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    if location:
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
    return path


def test_external_data_beside_the_model_is_read(tmp_path):
    checked(with_external_data(tmp_path / "my models"))


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_external_data_outside_the_folder_is_not(tmp_path, route):
    outside = tmp_path / "outside.bin"
    outside.write_bytes(bytes(1000))
    location = {"parent": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[route]
    path = with_external_data(tmp_path / "inside", location)
    (path.parent / "link.bin").symlink_to(outside)
    with pytest.raises(InputError, match="outside the model's folder"):
        import_onnx(path, {})


def test_external_data_that_is_short_or_missing(tmp_path):
    path = with_external_data(tmp_path / "inside")
    (path.parent / "weights.bin").write_bytes(bytes(10))
    with pytest.raises(InputError, match="truncated"):
        import_onnx(path, {})
    (path.parent / "weights.bin").unlink()
    with pytest.raises(InputError, match="missing"):
        import_onnx(path, {})
