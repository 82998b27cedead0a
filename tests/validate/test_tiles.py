import json

import numpy as np
import pytest
from PIL import Image

from edgedet import Detector
from edgedet.data import Annotations, Dataset, Sample, load_dataset
from edgedet.runtime.images import load_image
from edgedet.validate import validate
from edgedet.validate.predict import SCORE_FLOOR


@pytest.fixture(scope="module")
def mosaic(signs_dataset, tmp_path_factory):
    """Sixteen scenes in one frame, whose signs are too small for one look at the whole."""
    dataset, path = load_dataset(signs_dataset), tmp_path_factory.mktemp("mosaic") / "mosaic.bmp"
    samples = dataset.samples[:16]
    frames = [load_image(sample.path) for sample in samples]
    height, width = frames[0].shape[:2]
    Image.fromarray(np.vstack([np.hstack(frames[start : start + 4]) for start in range(0, 16, 4)])).save(path)
    boxes = [s.annotations.boxes + [n % 4 * width, n // 4 * height] * 2 for n, s in enumerate(samples)]
    objects = Annotations(np.vstack(boxes), np.concatenate([s.annotations.class_ids for s in samples]))
    return Dataset("mosaic", path, dataset.names, (Sample(path, objects),))


def test_tiles_find_small_objects(int8, mosaic):
    options = {"tile": (360, 640), "tile_overlap": 0.3}
    tiled, whole = validate(int8, mosaic, **options), validate(int8, mosaic)
    assert tiled.results[0].accuracy.map > whole.results[0].accuracy.map + 0.2
    expected = Detector(int8, 1)(mosaic.source, SCORE_FLOOR, **options)
    assert np.array_equal(tiled.results[0].detections[0].boxes, expected.boxes)
    assert tiled.describe_data().endswith("tiled") and whole.to_dict()["tiles"] is None


@pytest.mark.parametrize(
    ("options", "tiles"),
    [
        (["--tile"], {"size": True, "overlap": 0.2}),
        (["--tile-size", "200x400"], {"size": [200, 400], "overlap": 0.2}),
        (["--tile-overlap", 0.1], {"size": True, "overlap": 0.1}),
    ],
)
def test_the_options(run, int8, fp32, signs_dataset, options, tiles):
    image = load_dataset(signs_dataset).samples[0].path
    done = run("validate", int8, "--reference", fp32, "--data", image, "--json", *options)
    assert json.loads(done.stdout)["tiles"] == tiles


def test_a_tiled_call_is_timed_whole(run, int8, signs_dataset):
    done = run("bench", int8, "--tile", "--runs", 1, "--warmup", 0, "--json")
    assert list(json.loads(done.stdout)["results"][0]["latency_ms"]) == ["total"]
    assert "at least 32" in run("validate", int8, "--data", signs_dataset, "--tile-size", 8).output
