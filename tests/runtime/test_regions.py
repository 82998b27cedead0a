"""The geometry between and after the stages, against torch's own."""

import numpy as np
import pytest
import torch
from torchvision import ops

from edgedet.runtime.decoders.roi_align import Pooler
from edgedet.runtime.painting import paint_masks, whole_map
from edgedet.runtime.preprocess import Placement


@pytest.mark.parametrize("seed", range(25))
def test_pooling_equals_torchvisions(seed):
    random = np.random.default_rng(seed)
    size, bins, samples = (
        random.integers(1, 12, 2) * 32,
        int(random.integers(1, 9)),
        int(random.integers(1, 4)),
    )
    strides = [4, 8, 16, 32][seed % 4 :]
    maps = {str(stride): random.normal(size=(*size // stride, 5)).astype(np.float32) for stride in strides}
    # Some lie outside the image, and some have no area.
    starts = random.uniform(-60, size[::-1] + 40, (60, 2))
    sides = np.exp(random.uniform(-2, 7, (60, 2))) * (random.random((60, 2)) > 0.05)
    boxes = np.hstack([starts, starts + sides]).astype(np.float32)
    planes = {name: torch.from_numpy(values).permute(2, 0, 1)[None] for name, values in maps.items()}
    expected = ops.MultiScaleRoIAlign(list(maps), bins, samples)(
        planes, [torch.from_numpy(boxes)], [tuple(size)]
    )
    pooled = Pooler(list(maps), strides, samples, 224 * strides[0] / 16)(maps, boxes, bins)
    np.testing.assert_allclose(pooled, expected.permute(0, 2, 3, 1).numpy(), atol=2e-4)


@pytest.mark.parametrize("seed", range(25))
def test_a_painted_window_is_a_crop_of_torchs_interpolation(seed):
    random = np.random.default_rng(seed)
    field = random.normal(size=random.integers(1, 50, 2)).astype(np.float32)
    height, width = random.integers(1, 900, 2).tolist()
    left, right, top, bottom = np.sort(
        random.integers(-20, 20 + np.array([[width], [height]]), (2, 2))
    ).ravel()
    values = torch.nn.functional.interpolate(
        torch.from_numpy(field)[None, None], (height, width), mode="bilinear"
    )
    rows, columns = np.ogrid[:height, :width]
    inside = (rows >= top) & (rows < bottom) & (columns >= left) & (columns < right)
    (mask,) = paint_masks(
        [whole_map(field)],
        field.shape,
        np.array([0, 0, width, height]),
        np.array([[left, top, right, bottom]]),
        Placement(height, width, 0, 0, 1, 1),
    )
    values = values[0, 0].numpy()
    assert np.array_equal(mask[abs(values) > 1e-4], (inside & (values > 0))[abs(values) > 1e-4])
