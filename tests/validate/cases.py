"""Seeded labels and detections, and pycocotools as their independent judge."""

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgedet import Detections
from edgedet.data import Annotations

NAMES = ("a", "b", "c", "d")


def detections(boxes=(), scores=(), class_ids=None):
    ids = np.zeros(len(scores), int) if class_ids is None else np.array(class_ids, int)
    return Detections(np.array(boxes, np.float32).reshape(-1, 4), np.array(scores, np.float32), ids, NAMES)


def random_boxes(random, count):
    # On a coarse grid, so that overlaps tie with one another and with the thresholds.
    corners = random.integers(0, 12, (count, 2)) * 8
    return np.hstack([corners, corners + random.choice([8, 16, 32, 40, 96, 120], (count, 2))])


def random_labels(random, images, crowd=0.15, difficult=0.0):
    return [
        Annotations(
            random_boxes(random, count),
            random.integers(0, len(NAMES) - 1, count),
            crowd=random.random(count) < crowd,
            difficult=random.random(count) < difficult,
        )
        for count in random.integers(0, 12, images)
    ]


def random_detections(random, labels, shift=2, clutter=(0, 5, 450)):
    """Several near each object, with tied scores, and at times over 100 of a class."""
    result = []
    for objects in labels:
        rows = np.arange(len(objects)).repeat(random.integers(0, 4, len(objects)))
        near = objects.boxes[rows] + random.integers(-shift, shift + 1, (len(rows), 4))
        extra = random.choice(clutter)
        scores = np.r_[random.integers(3, 11, len(rows)), random.integers(1, 7, extra)] / 10
        class_ids = np.r_[objects.class_ids[rows], random.integers(0, len(NAMES), extra)]
        result.append(detections(np.vstack([near, random_boxes(random, extra)]), scores, class_ids))
    return result


def run_pycocotools(truth, results, kind="bbox"):
    evaluation = COCOeval(truth, truth.loadRes(results), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def pycocotools_evaluation(labels, found):
    def record(image, box, class_id):
        return {
            "image_id": image,
            "category_id": int(class_id),
            "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]],
        }

    objects = [
        {**record(image, box, class_id), "area": area, "iscrowd": int(crowd)}
        for image, item in enumerate(labels)
        for box, class_id, area, crowd in zip(item.boxes.tolist(), item.class_ids, item.areas, item.crowd)
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(labels))],
        "categories": [{"id": class_id} for class_id in range(len(NAMES))],
        # From 1: pycocotools takes a match with id 0 for no match.
        "annotations": [{"id": number, **item} for number, item in enumerate(objects, 1)],
    }
    truth.createIndex()
    results = [
        {**record(image, box, class_id), "score": score}
        for image, item in enumerate(found)
        for box, class_id, score in zip(item.boxes.tolist(), item.class_ids, item.scores.tolist())
    ]
    return run_pycocotools(truth, results)
