"""A small data set of drawn defects, and detectors to go with it."""

import cv2
import numpy as np
import torch
from torch import nn

from accelc.models.training.coupling import trace
from accelc.models.training.starting import new_detector
from accelc.models.untrained import fit_random_weights

SIZE = 64
WIDTH = 0.25


def draw_dataset(folder, names=("tear", "hole"), train=32, val=12):
    """Dark bars and bright discs on grey noise. Returns the YAML file."""
    random = np.random.default_rng(0)
    for split, count in (("train", train), ("val", val)):
        for kind in ("images", "labels"):
            (folder / split / kind).mkdir(parents=True)
        for index in range(count):
            picture = random.integers(90, 130, (SIZE, SIZE, 3), np.uint8)
            x, y = random.integers(20, SIZE - 20, 2).tolist()
            across, down = (11, 11) if index % 2 else (7, int(random.integers(12, 19)))
            if index % 2:
                cv2.circle(picture, (x, y), across, (240, 240, 240), -1)
            else:
                picture[y - down : y + down, x - across : x + across] = 15
            cv2.imwrite(str(folder / split / "images" / f"{index}.png"), picture)
            box = " ".join(str(value / SIZE) for value in (x, y, 2 * across, 2 * down))
            (folder / split / "labels" / f"{index}.txt").write_text(f"{index % 2} {box}\n")
    (folder / "data.yaml").write_text(f"train: train/images\nval: val/images\nnames: [{', '.join(names)}]\n")
    return folder / "data.yaml"


def random_detector(data, attention="ecsnet", name="ecsmv3-yolo", width=WIDTH):
    """Its outputs depend on its input, and on every weight."""
    torch.manual_seed(0)
    detector = new_detector(name, data, width, attention, pretrained=False)
    fit_random_weights(detector.module, (SIZE, SIZE), torch.zeros(3), torch.full((3,), 255))
    return detector


@torch.no_grad()
def outputs_of(detector, images=None):
    if images is None:
        images = torch.rand(2, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(1))
    return torch.cat([head.flatten() for head in detector.module.eval()(images)])


@torch.no_grad()
def silence(detector, count):
    """Zeroes the scale and shift of `count` scattered channels in each group that can spare them."""
    coupling = trace(detector)
    widths = {group: len(scales) for group, scales in coupling.scales.items()}
    kept = {group: torch.randperm(width) >= count for group, width in widths.items() if width > count}
    for layer in coupling.layers:
        norm = detector.module.get_submodule(layer.name)
        if isinstance(norm, nn.BatchNorm2d):
            for values in (norm.weight, norm.bias):
                values *= coupling.mask(layer.sources, kept)
    return count * len(kept)
