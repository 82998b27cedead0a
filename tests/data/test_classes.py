from pathlib import Path

import numpy as np
import pytest

from edgedet import Detections
from edgedet.data import Annotations, Dataset, Sample, load_dataset, match_classes
from edgedet.data.classes import match_models
from edgedet.errors import InputError
from edgedet.validate.accuracy import measure_accuracy
from tests.data.layouts import CAT, DOG, coco, coco_content, gtsdb


def dataset_of(*names, empty=()):
    objects = Annotations([(0, 0, 9, 9)] * len(names), range(len(names)))
    return Dataset("test", Path(), (*names, *empty), (Sample(Path("a.jpg"), objects),))


def scored_as(match, labels):
    """The class that a detection of each label is scored as; labels that are dropped are absent."""
    ids = np.arange(len(labels))
    found = match.detections(Detections(np.zeros((len(ids), 4)), ids.astype(float), ids, tuple(labels)))
    return {labels[int(score)]: name for score, name in zip(found.scores, found.labels)}


def test_names_match_whatever_their_ids_case_or_spelling():
    labels = ["N/A", "tv", "dining table", "N/A", "airplane", "stop sign", "person"]
    match = match_classes(
        dataset_of("Stop_Sign", "aeroplane", "diningtable", "tvmonitor", empty=["x"]), labels
    )
    assert scored_as(match, labels) == {
        "tv": "tvmonitor",
        "dining table": "diningtable",
        "airplane": "aeroplane",
        "stop sign": "Stop_Sign",
    }


@pytest.mark.parametrize(("slots", "class_ids"), [(80, [0, 11, 79]), (91, [1, 13, 90])])
def test_models_with_and_without_cocos_gaps_both_score_one(slots, class_ids, tmp_path):
    names, boxes = {1: "person", 13: "stop sign", 90: "toothbrush"}, np.float32([CAT, DOG, (70, 5, 95, 45)])
    content = coco_content()
    content["categories"] = [{"id": key, "name": name} for key, name in names.items()]
    # The first annotation has the id 0, and none has `iscrowd`.
    content["annotations"] = [
        {"id": number, "image_id": 7, "category_id": key, "bbox": [left, top, right - left, bottom - top]}
        for number, (key, (left, top, right, bottom)) in enumerate(zip(names, boxes.tolist()))
    ]
    dataset, labels = load_dataset(coco(tmp_path, content)), np.full(slots, "N/A", object)
    labels[class_ids] = list(names.values())
    match = match_classes(dataset, tuple(labels))
    found = match.detections(Detections(boxes, np.ones(3), np.array(class_ids), tuple(labels)))
    accuracy = measure_accuracy(
        [match.annotations(dataset.samples[0].annotations)], [found], dataset.names, 0.25
    )
    assert [scored.ap for scored in accuracy.classes] == pytest.approx([1, 1, 1])


def test_an_exact_name_wins():
    assert scored_as(match_classes(dataset_of("a", "A"), ["A", "a"]), ["A", "a"]) == {"A": "A", "a": "a"}


def test_an_unmatched_name_shows_the_option():
    with pytest.raises(InputError, match=r"'Human'.*--map Human=person"):
        match_classes(dataset_of("car", "Human"), ["person", "car"])


def test_a_map_merges_either_side_and_leaves_out():
    dataset, labels = dataset_of("man", "woman", "vehicle", "tree"), ["car", "person", "truck"]
    match = match_classes(
        dataset, labels, {"man": "person", "woman": "person", "vehicle": ["car", "truck"], "*": ""}
    )
    assert scored_as(match, labels) == {"car": "vehicle", "person": "person", "truck": "vehicle"}
    assert match.annotations(dataset.samples[0].annotations).class_ids.tolist() == [0, 0, 1]
    assert match.left_out == ("tree",)


@pytest.mark.parametrize(
    ("class_map", "cause"),
    [
        ({"lorry": "car"}, "the dataset has no such class"),
        ({"van": "lorry"}, "the model has no such class"),
        ({"van": ["car", "truck"]}, "would count as both"),
        ({"van": "", "car": ""}, "every class"),
    ],
)
def test_a_map_that_cannot_be_meant(class_map, cause):
    with pytest.raises(InputError, match=cause):
        match_classes(dataset_of("car", "van"), ["car", "truck"], class_map)


def test_pairing_by_position():
    match = match_classes(dataset_of("cat", "dog"), ["class0", "class1"], by_id=True)
    assert scored_as(match, ["class0", "class1"]) == {"class0": "cat", "class1": "dog"}


def test_gtsdb_is_scored_by_sign_or_by_group(tmp_path):
    dataset = load_dataset(gtsdb(tmp_path))
    objects = dataset.samples[0].annotations
    for labels, expected in (
        (dataset.names[::-1], ["speed limit 30", "danger"]),
        (["danger", "mandatory", "other", "prohibitory"], ["prohibitory", "danger"]),
    ):
        match = match_classes(dataset, labels)
        assert len(match.names) == len(labels)
        assert [match.names[class_id] for class_id in match.annotations(objects).class_ids] == expected


def test_two_models_are_paired_by_name():
    labels = ["bird", "Dog", "cat"]
    assert scored_as(match_models(["cat", "dog"], labels), labels) == {
        "bird": "bird",
        "Dog": "dog",
        "cat": "cat",
    }
    with pytest.raises(InputError, match="none of them"):
        match_models(["cat"], ["car"])
