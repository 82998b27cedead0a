import cv2
import numpy as np
import pytest
from pycocotools import mask as coco

from edgedet import Detections, EdgedetError
from edgedet.runtime.masks import Masks


def blobs(seed, count=6):
    """Among them an empty mask, a full one, and parts with holes that touch every edge."""
    random = np.random.default_rng(seed)
    size = tuple(random.integers(1, 400, 2).tolist())
    fields = [cv2.resize(random.normal(size=random.integers(2, 12, 2)), size[::-1]) for _ in range(count)]
    images = [field > level for field, level in zip(fields, [np.inf, -np.inf, *random.normal(size=count)])]
    return images, Masks.from_images(images, size)


def encoded(images):
    return [coco.encode(np.asfortranarray(image.astype(np.uint8))) for image in images]


@pytest.mark.parametrize("seed", range(30))
def test_masks_equal_pycocotools(seed):
    images, masks = blobs(seed)
    expected = encoded(images)
    assert np.array_equal(np.asarray(masks), images)
    assert masks.to_rle() == [{"size": one["size"], "counts": one["counts"].decode()} for one in expected]
    assert masks.areas.tolist() == coco.area(expected).tolist()
    assert np.allclose(masks.iou(masks), coco.iou(expected, expected, [0] * len(images)))


@pytest.mark.filterwarnings("ignore:__array__")
@pytest.mark.parametrize("seed", range(30))
def test_polygons_fill_to_the_same_pixels(seed):
    images, masks = blobs(seed)
    for image, polygons in zip(images, masks.to_polygons()):
        assert bool(polygons) == image.any()
        if polygons:
            filled = coco.decode(coco.merge(coco.frPyObjects(polygons, *image.shape)))
            assert (filled != image).sum() <= 0.002 * image.sum()


def test_masks_follow_their_detections():
    images, masks = blobs(1)
    boxes = masks.windows.astype(np.float32)
    found = Detections(boxes, np.linspace(1, 0.5, 6), np.zeros(6, int), ("thing",), masks)
    assert np.array_equal(np.asarray(found[found.scores < 0.75].masks), images[3:])
    assert np.array_equal(masks[1:3], images[1:3])
    assert found[3].to_dict("rle")["detections"][0]["mask"] == masks.to_rle()[3]
    assert np.asarray(found[:0].masks).shape == (0, *masks.frame_size)
    moved = masks.moved(3, 5, (500, 500))[3]
    assert np.array_equal(moved[5:, 3:][: images[3].shape[0], : images[3].shape[1]], images[3])
    with pytest.raises(EdgedetError, match="rle or polygons"):
        found.to_dict("png")


def test_drawing_tints_the_mask_alone():
    image = np.zeros((200, 200), bool)
    image[100:150, 50:90] = True
    masks = Masks.from_images([image, np.zeros_like(image)], image.shape)
    found = Detections(np.float32([[0, 0, 199, 199]] * 2), np.ones(2), np.zeros(2, int), ("a",), masks)
    drawn = np.asarray(found.draw(np.zeros((200, 200, 3), np.uint8))).any(axis=2)
    assert np.array_equal(drawn[40:190, 10:190], image[40:190, 10:190])
