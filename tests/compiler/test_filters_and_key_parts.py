import math

import cv2
import numpy as np
import pytest

from accelc import InputError, image_options
from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.filters import denoised, msrcr, recurse
from accelc.compiler.inputs.generated import BLANK_SEEDS
from accelc.compiler.inputs.key_parts import distinct, key_parts, key_points
from accelc.compiler.inputs.options import options_from_metadata
from accelc.compiler.inputs.preprocessing import Preprocessor
from accelc.compiler.inputs.samples import generated_samples


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def ports(*shapes):
    return [InputPort(name, shape, name) for name, shape in zip(("image", "parts"), shapes, strict=False)]


def test_the_recursion_of_equation_2():
    # With α = 0.5, a step of 16 has γ = exp(-1/2): Y1 = 116 - 0.30327 * 16 = 111.148.
    # The next step is 11.148, with γ = 0.78449: Y2 = 100 + 0.39225 * 11.148 = 104.373. The last is an edge.
    found = recurse(np.array([[100], [116], [100], [250]], np.float32), 0.5)
    np.testing.assert_allclose(found.ravel(), [100, 111.148, 104.373, 250], atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_denoising_takes_the_mean_of_both_directions(shape):
    # This size makes α 0.5, and the row is the one above, which reads the same backwards.
    picture = np.array([100, 116, 100], np.uint8).reshape(shape)
    assert denoised(picture, math.sqrt(2) / math.log(2)).ravel().tolist() == [102, 111, 102]


def test_denoising_removes_noise_and_keeps_an_edge():
    clean = np.full((40, 60, 3), 50.0)
    clean[:, 30:] = 200
    noisy = np.rint(clean + np.random.default_rng(0).normal(0, 5, clean.shape)).astype(np.uint8)
    error = denoised(noisy, 2.5) - clean
    assert error.std() < 2.5
    assert np.abs(error[:, 29:31].mean(axis=0)).max() < 2


def test_msrcr_of_one_bright_pixel():
    # Levels count from 1, so the surround is 50 and the pixel (100, 50, 25). Equation 4 gives ln 2, 0 and
    # -ln 2. Equation 7 gives ln(1 + 125 * 4/7) = 4.2826 and ln(1 + 125 * 1/7) = 2.9369 for the outer two.
    picture = np.full((65, 65, 3), 49, np.uint8)
    picture[32, 32] = 99, 49, 24
    found = msrcr(picture, (15, 80, 250))
    assert found[32, 32].tolist() == [247, 128, 47]
    assert found[0, 0].tolist() == [128, 128, 128]


def test_msrcr_is_close_to_its_equations_with_whole_gaussians():
    picture = cv2.resize(noise(9, 12, 3) // 2 + 20, (130, 97))
    levels = picture + 1.0
    surrounds = [
        cv2.GaussianBlur(levels, (0, 0), scale, borderType=cv2.BORDER_REFLECT) for scale in (3, 15, 80)
    ]
    reflectance = sum(np.log(levels) - np.log(surround) for surround in surrounds) / 3
    colour = np.log(1 + 125 * levels / levels.sum(2, keepdims=True))
    expected = np.clip(40 * (colour * reflectance + 3.2), 0, 255)
    assert np.abs(msrcr(picture, (3, 15, 80)) - expected).max() < 1.5


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 9), (9, 1, 3), (5, 7)])
def test_filters_take_any_shape(shape):
    assert (msrcr(denoised(np.zeros(shape, np.uint8), 2.5), (0.01, 1000)) == np.full(shape, 128)).all()


def test_the_overlap_rule_of_equation_1():
    # Against the first, IoU is 224/288 at (0, 2), 225/287 at (1, 1), 210/302 = 0.695 at (1, 2) and
    # 208/304 at (0, -3). The patch at (0, 2) was dropped, so it does not count against the one at (1, 2).
    corners = np.array([[0, 0], [0, 2], [1, 1], [1, 2], [0, -3], [0, 0], [40, 0]]) + 5
    assert distinct(corners, 16, 0.7, 196) == [(5, 5), (6, 7), (5, 2), (45, 5)]
    assert distinct(corners, 16, 0.7, 2) == [(5, 5), (6, 7)]
    assert distinct(corners, 16, 0.1, 196) == [(5, 5), (45, 5)]


def test_parts_lie_around_corners_strongest_first_and_are_padded():
    grey = np.full((96, 128), 40, np.uint8)
    grey[20, 100], grey[70, 30] = 100, 250
    assert key_points(grey, 100, 8)[0].tolist() == [70, 30]
    tiles = key_parts(grey, (32, 64), 16, 0.7, 114)
    np.testing.assert_array_equal(tiles[:16, :16], grey[62:78, 22:38])
    assert (tiles[:16, 16:] == 100).any()
    assert (tiles[16:] == 114).all()


def test_a_busy_picture_fills_all_196_parts():
    tiles = key_parts(noise(224, 224, 3), (224, 224), 16, 0.7, 114).reshape(14, 16, 14, 16, 3).swapaxes(1, 2)
    assert len(np.unique(tiles.reshape(196, -1), axis=0)) == 196
    assert tiles[-1, -1].std() > 0


def test_the_order_of_the_steps():
    options = image_options(color="rgb", resize="letterbox", denoise=2.5, retinex="15,80", key_parts=8)
    picture = noise(64, 128, 3)
    inputs, _ = Preprocessor(ports((1, 3, 64, 64), (1, 3, 16, 24)), options)(picture)
    canvas = np.full((64, 64, 3), 114, np.uint8)
    canvas[16:48] = msrcr(denoised(cv2.resize(picture, (64, 32)), 2.5), (15, 80))
    for name, pixels in (("image", canvas), ("parts", key_parts(canvas, (16, 24), 8, 0.7, 114))):
        np.testing.assert_array_equal(inputs[name][0], pixels[..., ::-1].transpose(2, 0, 1))


@pytest.mark.parametrize(("channels", "color"), [(3, "rgb"), (3, "grey"), (1, "grey")])
def test_generated_images_pass_the_steps(channels, color):
    options = image_options(color=color, retinex=15, key_parts=16)
    clouds, black = generated_samples([0, BLANK_SEEDS[0]], ports(*[(1, channels, 64, 64)] * 2), options)
    windows = np.lib.stride_tricks.sliding_window_view(clouds.inputs["image"][0, 0], (16, 16))
    assert (windows == clouds.inputs["parts"][0, 0, :16, :16]).all(axis=(2, 3)).any()
    assert not black.inputs["image"].any()


def test_steps_come_from_metadata_and_zero_turns_one_off():
    recorded = options_from_metadata({"accelc.denoise": "2.5", "accelc.retinex": "15,80,250"})
    assert recorded.describe().endswith("--denoise 2.5 --retinex 15,80,250")
    assert image_options(preset="yolov5", denoise=0).over(recorded).steps == {"retinex": (15, 80, 250)}


@pytest.mark.parametrize(
    "options",
    [{"denoise": -1}, {"denoise": "1,2"}, {"retinex": "15,0"}, {"retinex": 1e9}, {"retinex": "wide"}]
    + [{"key_parts": value} for value in (2, 16.5, "16,0", "16,1.1", "16,0.7,196")],
)
def test_bad_steps_are_refused(options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        image_options(**options)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(1, 3, 64, 64)], "second of two inputs"),
        ([(1, 3, 64, 64), (1, 3, 64, 40)], "cannot tile"),
        ([(1, 3, 8, 64), (1, 3, 64, 64)], "cannot tile"),
        ([(1, 3, 64, 64), (1, 196, 768)], "is no image"),
    ],
)
def test_key_parts_need_inputs_that_suit_them(shapes, message):
    with pytest.raises(InputError, match=message):
        Preprocessor(ports(*shapes), image_options(color="rgb", key_parts=16))
