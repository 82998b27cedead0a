from dataclasses import replace

import numpy as np
import pytest

from edgedet import Detections, EdgedetError
from edgedet.data import Annotations
from edgedet.validate import match_image, paired_drop
from edgedet.validate.estimate import DropEstimator


def scene(seed):
    corners = np.arange(6)[:, None] * [200, 0] + np.random.default_rng(seed).uniform(0, 20, (6, 2))
    boxes = np.hstack([corners, corners + 100]).astype(np.float32)
    return Detections(boxes, np.linspace(0.9, 0.4, 6, dtype=np.float32), np.zeros(6, int), ("thing",))


def shifted(scenes, pixels):
    return [replace(found, boxes=found.boxes + np.float32([pixels, 0, pixels, 0])) for found in scenes]


def joined(first, second):
    columns = (
        np.concatenate([getattr(first, name), getattr(second, name)])
        for name in ("boxes", "scores", "class_ids")
    )
    return Detections(*columns, first.class_names)


SCENES = [scene(seed) for seed in range(30)]


def test_the_estimate_is_zero_for_no_change_and_grows_with_the_error():
    estimate = DropEstimator(SCENES, SCENES)
    none, small, large = (estimate(shifted(SCENES, pixels)).points for pixels in (0, 3, 12))
    assert none == 0 and 0 < small < large / 5


def test_a_tie_in_nms_that_falls_the_other_way_is_no_loss():
    rivals = shifted(SCENES, 12)
    tied = DropEstimator(SCENES, map(joined, SCENES, rivals))(rivals)
    assert tied.low < 0 < tied.high < DropEstimator(SCENES, SCENES)(rivals).low


def test_candidates_from_a_faulty_graph_do_not_excuse_its_fault():
    faulty = shifted(SCENES, 12)
    expected = DropEstimator(SCENES, SCENES)(faulty)
    assert 5 < expected.low < DropEstimator(SCENES, faulty)(faulty).points < expected.high


def rescored(scenes, scores):
    return [replace(found, scores=np.float32(scores)) for found in scenes]


def test_the_estimate_is_the_coco_drop_on_labels_that_are_certain():
    sure = rescored(SCENES, [1] * 6)
    halved = [found[:3] for found in sure]
    truth = [Annotations(found.boxes, found.class_ids) for found in sure]
    measured = paired_drop(*(list(map(match_image, truth, side)) for side in (sure, halved)))
    assert DropEstimator(sure, sure)(halved).points == pytest.approx(measured.points, abs=2)


@pytest.mark.parametrize(("best", "is_loss"), [(0.9, True), (0.9995, False)])
def test_middling_scores_count_only_where_the_best_do_not_saturate(best, is_loss):
    scenes = rescored(SCENES, [best] * 3 + [0.6] * 3)
    estimate = DropEstimator(scenes, scenes)
    assert (estimate([found[:3] for found in scenes]).points > 5) == is_loss
    assert estimate([found[3:] for found in scenes]).low > 20
    assert estimate(shifted(scenes, 12)).low > 10


def test_a_score_that_moves_between_twins_is_no_loss():
    whole, half = rescored(SCENES, [0.8] * 6), rescored(SCENES, [0.4] * 6)
    split = list(map(joined, half, shifted(half, 1)))
    assert DropEstimator(split, split)(whole).points < 1


def test_images_with_nothing_on_them_are_refused():
    empty = [found[:0] for found in SCENES]
    with pytest.raises(EdgedetError, match="finds nothing"):
        DropEstimator(empty, empty)
