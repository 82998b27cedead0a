import itertools
import time
import tracemalloc

import numpy as np
import pytest
import torch
import torchvision

from edgedet.runtime.nms import nms, soft_nms


def clustered(random, count, clusters, classes):
    centres, sizes = random.uniform(-100, 700, (clusters, 2)), random.uniform(4, 300, (clusters, 2))
    member = random.integers(clusters, size=count)
    size = sizes[member] * random.uniform(0.8, 1.25, (count, 2))
    centre = centres[member] + size * random.normal(0, 0.08, (count, 2))
    boxes = np.hstack([centre - size / 2, centre + size / 2]).astype(np.float32)
    # Few distinct scores, as in an INT8 file, so that ties are common.
    return (
        boxes,
        (random.integers(1, 100, count) / 100).astype(np.float32),
        random.integers(classes, size=count),
    )


def torchvision_choice(boxes, scores, class_ids, iou):
    kept = []
    for class_id in np.unique(class_ids):
        rows = np.flatnonzero(class_ids == class_id)
        kept += rows[
            torchvision.ops.nms(torch.tensor(boxes[rows]), torch.tensor(scores[rows]), iou).numpy()
        ].tolist()
    return sorted(kept, key=lambda row: (-scores[row], row))


@pytest.mark.parametrize("seed", range(60))
def test_chooses_what_torchvision_chooses(seed):
    random = np.random.default_rng(seed)
    count, iou = random.choice([1, 2, 30, 200, 3000]), float(random.choice([0, 0.3, 0.5, 0.7, 1]))
    boxes, scores, class_ids = clustered(
        random, count, random.choice([1, 5, 80]), random.choice([1, 3, 1203])
    )
    expected = torchvision_choice(boxes, scores, class_ids, iou)
    assert nms(boxes, scores, class_ids, iou=iou).tolist() == expected
    assert nms(boxes, scores, class_ids, iou=iou, max_detections=7).tolist() == expected[:7]
    assert nms(boxes, scores, iou=iou).tolist() == torchvision_choice(boxes, scores, 0 * class_ids, iou)


@pytest.mark.parametrize("count", [20, 400])
def test_half_precision_nan_and_empty_boxes(count):
    boxes, scores, class_ids = clustered(np.random.default_rng(1), count, 3, 2)
    boxes, class_ids = boxes.astype(np.float16), class_ids * 1202
    boxes[3:6, 2:] = boxes[3:6, :2]
    boxes[6] = boxes[7, [2, 3, 0, 1]]
    boxes[-1, 0], scores[-2] = np.nan, np.nan
    expected = torchvision_choice(boxes[:-2].astype(np.float32), scores[:-2], class_ids[:-2], 0.5)
    assert nms(boxes, scores, class_ids, iou=0.5).tolist() == expected


def test_a_suppressed_box_suppresses_nothing():
    left = np.arange(301, dtype=np.float32)[:, None] * 2
    chain = np.hstack([left, 0 * left, left + 10, 0 * left + 10])
    assert nms(chain, -left[:, 0], iou=0.5).tolist() == list(range(0, 301, 2))


def test_a_slow_machine_keeps_the_same_boxes(monkeypatch):
    boxes, scores, class_ids = clustered(np.random.default_rng(0), 8400, 40, 80)
    hours = itertools.count(step=3600)
    with monkeypatch.context() as patch:
        for clock in ("time", "monotonic", "perf_counter", "process_time"):
            patch.setattr(time, clock, lambda: next(hours))
        kept = nms(boxes, scores, class_ids, iou=0.7)
    assert kept.tolist() == torchvision_choice(boxes, scores, class_ids, 0.7)


def test_no_boxes():
    assert nms(np.empty((0, 4)), np.empty(0), iou=0.5).tolist() == []


def test_a_pile_of_boxes_needs_little_memory():
    boxes, scores, _ = clustered(np.random.default_rng(0), 30_000, 1, 1)
    tracemalloc.start()
    kept = nms(boxes, scores, iou=0.7, max_detections=300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kept.tolist() == torchvision_choice(boxes, scores, np.zeros(len(boxes)), 0.7)[:300]
    assert peak < 50e6


@pytest.mark.parametrize("seed", range(20))
def test_soft_nms_scores_as_opencv_does(seed):
    import cv2

    random = np.random.default_rng(seed)
    boxes, _, class_ids = clustered(random, 150, 4, 3)
    boxes, scores, floors = boxes.round(), random.random(150, np.float32), np.float32([0.05, 0.2, 0.5])
    expected = []
    for class_id, floor in enumerate(floors.tolist()):
        rows = np.flatnonzero(class_ids == class_id)
        rectangles = np.hstack([boxes[rows, :2], boxes[rows, 2:] - boxes[rows, :2]]).astype(int).tolist()
        lowered, kept = cv2.dnn.softNMSBoxes(rectangles, scores[rows].tolist(), floor, 0)
        expected += zip(lowered, rows[kept])
    expected_scores, expected_rows = zip(*sorted(expected, reverse=True)[:25])
    rows, lowered = soft_nms(boxes, scores, class_ids, min_scores=floors[class_ids], max_detections=25)
    assert tuple(rows) == expected_rows and lowered == pytest.approx(expected_scores, abs=1e-5)
