"""Datasets with masks, and pycocotools as the judge of mask mAP."""

import json

import numpy as np
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from edgedet import Detector
from edgedet.demo.scenes import draw_scene
from tests.validate.cases import run_pycocotools

FIGURES = ("mask_map", "mask_map50", "mask_map75", "mask_map_small", "mask_map_medium", "mask_map_large")


def compressed(pixels):
    runs = coco_masks.encode(np.asfortranarray(pixels, np.uint8))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


def record(image_id, class_id, pixels, segmentation=None, crowd=False):
    return {
        "image_id": image_id,
        "category_id": int(class_id),
        "bbox": coco_masks.toBbox(compressed(pixels)).tolist(),
        "area": int(pixels.sum()),
        "iscrowd": int(crowd),
        "segmentation": segmentation or compressed(pixels),
    }


def write_coco(folder, pictures, names, records):
    images = []
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png")
        height, width = picture.shape[:2]
        images.append({"id": number, "file_name": f"{number}.png", "height": height, "width": width})
    content = {
        "info": {},
        "images": images,
        "categories": [{"id": class_id, "name": name} for class_id, name in enumerate(names)],
        "annotations": [{"id": number, **item} for number, item in enumerate(records, 1)],
    }
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


def labelled_by(file, folder, images=4):
    """Scenes labelled with a model's own best masks, a little shifted. Also returns the scenes."""
    detector, pictures = Detector(file, 1), [draw_scene(seed, (96, 144)).image for seed in range(images)]
    records = [
        record(number, class_id, np.roll(pixels, row % 2, axis=1))
        for number, found in enumerate(detector(picture)[:12:2] for picture in pictures)
        for row, (class_id, pixels) in enumerate(zip(found.class_ids, found.masks))
        if pixels.any()
    ]
    return write_coco(folder, pictures, detector.labels, records), pictures


def pycocotools_figures(labels, by_image):
    results = [
        {
            "image_id": image,
            "category_id": int(class_id),
            "score": float(score),
            "segmentation": compressed(mask),
        }
        for image, found in enumerate(by_image)
        for class_id, score, mask in zip(found.class_ids, found.scores, found.masks)
    ]
    stats = run_pycocotools(COCO(str(labels)), results, "segm").stats
    return {name: value if value >= 0 else None for name, value in zip(FIGURES, stats)}
