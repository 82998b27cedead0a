import numpy as np
import pytest
from PIL import Image

from edgedet import Detections, Detector, EdgedetError
from edgedet.demo.scenes import draw_scene
from edgedet.runtime.boxes import box_iou
from edgedet.runtime.masks import Masks
from edgedet.runtime.seams import merge_views
from edgedet.runtime.selection import Selection
from edgedet.runtime.tiles import Tiling

LABELS = ("a", "b", "c")
SELECTION = Selection(np.zeros(3), 0.7, False, 300)
VIEWS = np.array([[0, 0, 180, 100], [0, 0, 100, 100], [80, 0, 180, 100]])


def found(*rows):
    """From rows of a box, a score and a class."""
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), LABELS)


def painted_objects(view, whole_size):
    """A perfect detector of regions of one level, which finds nothing in the whole frame."""
    levels = np.setdiff1d(view[..., 0], [0]) if view.shape[:2] != whole_size else np.empty(0, int)
    masks = Masks.from_images((view[..., 0] == level for level in levels), view.shape[:2])
    return Detections(masks.windows.astype(np.float32), np.float32(levels / 255), levels % 2, LABELS, masks)


@pytest.mark.parametrize("seed", range(200))
def test_tiles_are_whole_cover_the_frame_and_overlap(seed):
    random = np.random.default_rng(seed)
    size, sides, overlap = (
        random.integers(1, 1500, 2),
        random.integers(100, 700, 2),
        random.uniform(0.05, 0.7),
    )
    whole, *tiles = Tiling(*sides, overlap).views(*size)
    assert whole.tolist() == [0, 0, size[1], size[0]] and bool(tiles) == (size > sides).any()
    for axis in (0, 1) if tiles else ():
        starts, ends = np.unique(np.array(tiles)[:, [1 - axis, 3 - axis]], axis=0).T
        assert (starts[0], ends[-1]) == (0, size[axis]) and (
            ends - starts == min(sides[axis], size[axis])
        ).all()
        assert (ends[:-1] - starts[1:] >= overlap * sides[axis]).all()


@pytest.mark.parametrize("seed", range(25))
def test_each_object_comes_back_once_with_its_whole_box_and_mask(seed):
    random = np.random.default_rng(seed)
    frame, level = np.zeros((333, 517, 3), np.uint8), 0
    for _ in range(40):
        (top, left), (height, width) = random.integers(0, (330, 514)), random.integers(3, 220, 2)
        if not (patch := frame[top : top + height, left : left + width]).any():
            patch[:] = level = level + 1
            patch[1:-1:3, 1:-1:2] = 0
    merged = Tiling(96, 128, 0.2).detect(frame, lambda view: painted_objects(view, (333, 517)), SELECTION)
    truth = painted_objects(frame, None)[::-1]
    assert merged.to_dict("rle") == truth.to_dict("rle") and len(merged) > 3


def test_the_view_that_saw_the_whole_object_draws_it():
    whole, piece = found([60, 10, 131, 50, 0.5, 0]), found([58, 10, 100, 52, 0.9, 0])
    merged = merge_views([whole, piece, found()], VIEWS, SELECTION)
    assert merged.to_dict() == found([60, 10, 131, 50, 0.9, 0]).to_dict()


def test_what_one_view_told_apart_stays_apart():
    pair = found([82, 10, 92, 50, 0.9, 0], [85, 10, 95, 50, 0.8, 0])
    assert len(merge_views([found([83, 10, 94, 50, 0.5, 0]), pair, found()], VIEWS, SELECTION)) == 2


def test_classes_merge_only_when_agnostic():
    halves = [found(), found([50, 10, 100, 50, 0.6, 0]), found([0, 10, 60, 50, 0.8, 1])]
    assert merge_views(halves, VIEWS, SELECTION).labels == ["b", "a"]
    merged = merge_views(halves, VIEWS, Selection(np.zeros(3), 0.7, True, 300))
    assert merged.to_dict() == found([50, 10, 140, 50, 0.8, 1]).to_dict()


def test_leftovers_at_a_seam_are_dropped():
    person, arm, sliver = [20, 10, 120, 60, 0.9, 0], [0, 20, 40, 25, 0.4, 0], [90, 70, 100, 90, 0.5, 1]
    assert (
        merge_views([found(person), found(sliver), found(arm)], VIEWS, SELECTION).to_dict()
        == found(person).to_dict()
    )
    assert len(merge_views([found()] * 3, VIEWS, SELECTION)) == 0


def test_tiling_finds_signs_that_are_too_small_for_the_whole_frame(signs_files):
    detector, scenes = Detector(signs_files["tflite", "int8"]), [draw_scene(seed) for seed in range(16)]
    frame = np.vstack(
        [np.hstack([scene.image for scene in scenes[row : row + 4]]) for row in range(0, 16, 4)]
    )
    truth = np.concatenate([s.boxes + [n % 4 * 640, n // 4 * 360] * 2 for n, s in enumerate(scenes)])
    tiled = detector(frame, tile=(640, 640))
    recall = [(box_iou(truth, each.boxes) > 0.7).any(axis=1).mean() for each in (detector(frame), tiled)]
    assert recall[0] < 0.6 and recall[1] > 0.9 and len(tiled) < 1.15 * len(truth)
    assert (np.diff(tiled.scores) <= 0).all() and tiled.boxes.dtype == np.float32
    assert detector(frame[..., ::-1], tile=640, color="bgr").to_dict() == tiled.to_dict()
    assert detector(Image.fromarray(frame), tile=640, color="bgr").to_dict() == tiled.to_dict()
    assert detector(scenes[0].image, tile=640).to_dict() == detector(scenes[0].image).to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 8}, "at least 32"),
        ({"tile": "640"}, "at least 32"),
        ({"tile": True, "tile_overlap": 1}, "overlap"),
        ({"tile": 32, "tile_overlap": 0.8}, "over the limit"),
        ({"tile": True, "boxes": [0, 0, 9, 9]}, "not both"),
        ({"soft_nms": True, "iou": 0.5}, "Leave iou out"),
    ],
)
def test_impossible_options_are_refused(signs_files, options, message):
    with pytest.raises(EdgedetError, match=message):
        Detector(signs_files["onnx", "int8"])(draw_scene(0).image, **options)
