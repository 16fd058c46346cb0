"""The assigner and the losses of the YOLO11 family, against values worked from their equations."""

import math

import pytest
import torch

from accelc.models.anchor_free import BINS, Predictions
from accelc.models.scinet import Stage
from accelc.models.training.anchor_free_loss import (
    anchor_free_loss,
    ciou_loss,
    distribution_focal_loss,
    inner_mpdiou_loss,
)
from accelc.models.training.assigner import assign
from accelc.models.training.batches import Targets
from accelc.models.training.illumination_loss import fidelity, illumination_loss, smoothness


def boxes(*rows):
    return torch.tensor(rows, dtype=torch.float32).view(-1, 4)


def objects(*rows):
    """In the first image, and of the first class."""
    return Targets(*torch.zeros(2, len(rows), dtype=torch.long), boxes(*rows))


def assigned(scores, found, centres, targets):
    """The object and the quality of each cell that has one."""
    rows = assign(torch.tensor([[scores]]), found[None], torch.tensor(centres).float(), targets)
    return {
        cell: (index, quality) for index, cell, quality in zip(*(own.tolist() for own in rows), strict=True)
    }


def test_ciou():
    # They share 2 of 10, their centres are (2, 0) apart, and a box of 5 by 2 holds both.
    aspect = 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    expected = 1 - 0.2 + 4 / 29 + aspect**2 / (0.8 + aspect)
    assert ciou_loss(boxes([0, 0, 2, 2]), boxes([1, 0, 5, 2])).item() == pytest.approx(expected)


def test_inner_mpdiou():
    found, truth = boxes([0, 0, 2, 2], [1, 1, 5, 4], [6, 1, 10, 4]), boxes(*[[1, 1, 5, 4]] * 3)
    expected = [1 - 1 / 15 + (2 + 13) / 25, 0, 1 + (25 + 25) / 25]
    assert inner_mpdiou_loss(found, truth).tolist() == pytest.approx(expected, abs=1e-6)


def test_distribution_focal_loss():
    shares = torch.full((BINS,), 0.25 / (BINS - 2))
    shares[2], shares[3] = 0.5, 0.25
    found = distribution_focal_loss(shares.log().expand(3, -1), torch.tensor([2.25, 3, 99]))
    expected = [0.75 * math.log(2) + 0.25 * math.log(4), math.log(4), math.log(56)]
    assert found.tolist() == pytest.approx(expected)


def test_quality_is_alignment_scaled_to_the_best_overlap():
    found = boxes([0, 0, 20, 16], [0, 0, 20, 8], [0, 0, 20, 20])
    result = assigned([0.25, 1, 1], found, [[4, 4], [12, 4], [28, 4]], objects([0, 0, 20, 20]))
    # Alignments are 0.5 * 0.8^6 and 0.4^6. The perfect box comes from a cell outside the object.
    assert result == {0: (0, pytest.approx(0.8)), 1: (0, pytest.approx(0.8 / 32, rel=1e-4))}


def test_an_object_takes_its_ten_best_cells():
    found = boxes(*([0, 0, 20, height] for height in range(1, 13)))
    assert set(assigned([1] * 12, found, [[4, 4]] * 12, objects([0, 0, 20, 20]))) == set(range(2, 12))


def test_a_contested_cell_goes_to_the_object_that_it_overlaps_most():
    result = assigned([1], boxes([0, 0, 10, 10]), [[4, 4]], objects([0, 0, 40, 10], [0, 0, 20, 10]))
    assert result == {0: (1, pytest.approx(0.5))}


def test_an_object_between_the_centres_gets_the_nearest_cell():
    assert set(assigned([1, 1], boxes(*[[0, 0, 16, 8]] * 2), [[4, 4], [12, 4]], objects([8, 0, 10, 2]))) == {
        1
    }


def two_cells():
    """Each predicts a square of 24 pixels around itself, from bins 1 and 2, with a score of one half."""
    sides = torch.full((1, 4, BINS, 2), -100.0)
    sides[:, :, 1:3] = 0
    return Predictions(
        sides, torch.zeros(1, 1, 2), torch.tensor([[20.0, 60], [20, 20]]), torch.full((2,), 8.0)
    )


def test_the_terms_are_weighed_by_their_gains_and_by_quality():
    overlap = 16**2 / 24**2
    terms = overlap * (7.5 * (1 - overlap) + 1.5 * math.log(2)) + 0.5 * 2 * math.log(2)
    assert anchor_free_loss(two_cells(), objects([12, 12, 28, 28])).item() == pytest.approx(terms)
    corners = overlap * 7.5 * 4 * 4**2 / (2 * 16**2)
    found = anchor_free_loss(two_cells(), objects([12, 12, 28, 28]), inner_mpdiou_loss)
    assert found.item() == pytest.approx(terms + corners)


def test_a_batch_without_objects_learns_background():
    assert anchor_free_loss(two_cells(), objects()).item() == pytest.approx(0.5 * 2 * math.log(2))


def test_fidelity_and_smoothness():
    source, light = (
        torch.tensor(rows).expand(1, 3, 2, 2) for rows in ([[0.1, 0.1], [0.1, 0.2]], [[0.5, 0.3], [0.5, 0.9]])
    )
    stage = Stage(source, light)
    distance = (0.4**2 + 0.2**2 + 0.4**2 + 0.7**2) / 4
    # Of the six pairs, the three with the last pixel cross an edge of one sigma. Each pair counts twice.
    steps = 2 * ((0.2 + 0 + 0.2) + math.exp(-0.5) * (0.4 + 0.6 + 0.4)) / 4
    assert fidelity(stage).item() == pytest.approx(distance)
    assert smoothness(stage).item() == pytest.approx(steps)
    assert illumination_loss([stage, stage]).item() == pytest.approx(2 * (1.5 * distance + steps))
