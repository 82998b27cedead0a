import json

import numpy as np
import pytest
import torch
from torch.nn import functional

from edgedet import Detector, EdgedetError
from edgedet.export import export
from tests.families import darknet_models
from tests.families.darknet_models import HEIGHT, RECORD, WIDTH, frame


def assert_finds(options, rows, folder):
    """Rows of centre and size in fractions, score and class."""
    (file,) = export(**options, formats="onnx", output=folder)
    found = Detector(file.path)(frame(), 0.05, iou=1, max_detections=10_000)
    assert len(rows) >= 12
    for x, y, width, height, score, class_id in rows:
        box = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 1) * (
            [WIDTH, HEIGHT] * 2
        )
        same = (np.abs(found.boxes - box).max(axis=1) < 0.05) & (np.abs(found.scores - score) < 1e-3)
        assert class_id in found.class_ids[same]


@pytest.mark.parametrize("version", ["version_2", "version_3", "version_4"])
def test_matches_opencv(version, tmp_path):
    assert_finds(
        getattr(darknet_models, version)(tmp_path), json.loads(RECORD.read_text())[version], tmp_path
    )


def test_version_1_matches_a_plain_network(tmp_path):
    writer = darknet_models.writer_of_version_1()
    numbers, x = map(torch.tensor, writer.numbers), torch.tensor(frame()).permute(2, 0, 1)[None] / 255
    for _ in range(2):
        bias, gain, mean, variance, kernel = (next(numbers) for _ in range(5))
        x = functional.batch_norm(functional.conv2d(x, kernel, None, 2, 1), mean, variance, gain, bias)
        x = functional.leaky_relu(x, 0.1)
    local, kernels, bias, matrix = numbers
    padded = functional.pad(functional.max_pool2d(x, 8), [1] * 4)[0]
    for y, x in np.ndindex(2, 3):
        local[:, y, x] += (kernels[y, x] * padded[:, y : y + 3, x : x + 3]).sum((1, 2, 3))
    vector = (matrix @ functional.leaky_relu(local, 0.1).ravel() + bias).tolist()
    rows = []
    for cell, box in np.ndindex(9, 2):
        x, y, width, height = vector[45 + (cell * 2 + box) * 4 :][:4]
        score = vector[27 + cell * 2 + box] * vector[cell * 3 + 1]
        rows.append(((cell % 3 + x) / 3, (cell // 3 + y) / 3, width**2, height**2, score, 1))
    assert_finds(writer.save(tmp_path), rows, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[upsample]", "[lstm]", r"line \d+: \[lstm\] is not a layer"),
        ("classes=3", "classes=4", "needs filters=18"),
        ("filters=8", "filters=8\nxnor=1", "sets 'xnor'"),
        ("filters=8", "filters=800000", "ends before the last layer"),
        ("layers=-3", "layers=99", "does not come before it"),
        ("size=3", "size=three", "needs a number"),
        ("size=3", 'size="3"', "needs a number"),
        ("size=3", "Size=3", "Write it in lower case"),
    ],
)
def test_a_wrong_cfg_is_explained(old, new, message, tmp_path):
    cfg = darknet_models.version_3(tmp_path)["model"]
    cfg.write_text(cfg.read_text().replace(old, new, 1))
    with pytest.raises(EdgedetError, match=message):
        export(cfg, output=tmp_path)
