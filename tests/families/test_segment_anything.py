"""SAM and SAM 2, against transformers' own processor, model and post-processing."""

import numpy as np
import pytest
import torch
import transformers

from edgedet import Detections, Detector, EdgedetError, Segmenter
from edgedet.demo.scenes import draw_scene
from edgedet.export import export
from edgedet.runtime.masks import Masks
from tests.families.support import PROMPTED

FRAME = draw_scene(7, (96, 128)).image
BOXES = [[10.0, 20, 70, 80], [60, 5, 120, 50], [0, 0, 128, 96]]


def load(name):
    is_second = "sam2" in transformers.AutoConfig.from_pretrained(name).model_type
    images = transformers.AutoImageProcessor.from_pretrained(name)
    if is_second:
        return transformers.Sam2Model.from_pretrained(name), transformers.Sam2Processor(images)
    return transformers.SamModel.from_pretrained(name), transformers.SamProcessor(images)


def expected_masks(model, processor, image, several=False, **prompts):
    inputs = processor(images=image, **prompts, return_tensors="pt")
    sizes = [inputs.pop(key) for key in ("original_sizes", "reshaped_input_sizes") if key in inputs]
    with torch.no_grad():
        outputs = model(**inputs, multimask_output=several)
    (masks,) = processor.post_process_masks(outputs.pred_masks, *sizes)
    best = masks[torch.arange(len(masks)), outputs.iou_scores[0].argmax(1)]
    return Masks.from_images(best.numpy(), image.shape[:2])


@pytest.fixture(scope="module", params=PROMPTED.values())
def small(request, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sam")
    name = request.param(folder)["model"]
    return name, [file.path for file in export(name, val=scenes, output=folder)]


def test_each_kind_of_prompt_gives_transformers_mask(small):
    name, paths = small
    source, point, others = load(name), [[40.0, 30]], [[90.0, 60], [20, 70]]
    # SAM 2 stretches: at its own size, the two resizes cannot differ.
    frame = FRAME if source[0].config.model_type == "sam" else draw_scene(7, (128, 128)).image
    mixed = {"input_points": [[point + others]], "input_labels": [[[1, 0, 0]]]}
    cases = [
        ({"boxes": BOXES}, {"input_boxes": [BOXES]}),
        ({"points": point}, {"input_points": [[point]], "several": True}),
        ({"points": point, "outside": others}, mixed),
        ({"boxes": BOXES[0], "points": point, "outside": others}, {**mixed, "input_boxes": [BOXES[:1]]}),
    ]
    embeddings = [Segmenter(path).embed(frame) for path in paths]
    for ours, theirs in cases:
        wanted = expected_masks(*source, frame, **theirs)
        assert (wanted.areas > 100).all() and (wanted.areas < 0.95 * frame[..., 0].size).all()
        for embedding in embeddings:
            found = embedding.segment(**ours)
            assert wanted.iou(found.masks).diagonal().min() > 0.995
            assert np.abs(found.boxes - wanted.windows).max() <= 1


def test_int8(small, scenes, tmp_path):
    for file in export(small[0], calib=scenes, output=tmp_path, min_int8_share=0.5):
        assert file.verification.method == "masks" and file.verification.mask_iou >= 0.9


def test_detections_come_back_with_masks(small):
    embedding = Segmenter(small[1][0]).embed(FRAME)
    found = Detections(np.float32(BOXES), np.float32([0.9, 0.8, 0.7]), np.array([1, 0, 1]), ("cat", "dog"))
    masked = embedding.segment(found)
    assert masked.to_dict() == found.to_dict()
    assert masked.masks.to_rle() == embedding.segment(BOXES).masks.to_rle()
    assert len(embedding.segment(found[:0]).masks) == 0
    for prompt, message in [
        ({}, "no prompt"),
        ({"boxes": BOXES, "points": [1, 1]}, "one box, not 3"),
        ({"points": np.ones((20, 2))}, r"at most 1\d points"),
        ({"points": [[1, 2, 3]]}, "rows of x, y"),
    ]:
        with pytest.raises(EdgedetError, match=message):
            embedding.segment(**prompt)
    with pytest.raises(EdgedetError, match="Segmenter"):
        Detector(small[1][0])(FRAME)
