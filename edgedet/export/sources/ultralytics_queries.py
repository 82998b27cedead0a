"""Ultralytics' RT-DETR."""

from __future__ import annotations

from typing import Any
from unittest.mock import patch

import numpy as np

from edgedet.export.sources.base import Size, Source
from edgedet.export.sources.capture import torch
from edgedet.export.sources.head import Pixels
from edgedet.export.sources.plain import around, final_rows
from edgedet.export.sources.query_head import query_source
from edgedet.runtime.decoders import Candidates

_PIXELS = Pixels(fit="stretch")


def rt_detr_source(network: Any, size: Size, **described: Any) -> Source:
    head = network.model[-1]

    def predict(image: Any, mask: None) -> tuple[Any, Any]:
        # The choice of the best rows is the runtime's.
        with patch.object(head, "postprocess", lambda boxes, scores: (boxes, scores)):
            return network(image)

    def reference(pixels: np.ndarray, conf: float) -> Candidates:
        with torch.inference_mode():
            rows = network(torch.from_numpy(_PIXELS.normalization.apply(pixels)))[0].numpy()
        rows[:, :4] = around(rows[:, :2] * size[::-1], rows[:, 2:4] * size[::-1])
        return final_rows(rows, conf)

    return query_source(
        network,
        predict,
        size,
        pixels=_PIXELS,
        masked=False,
        int8_linear=False,
        multi_label=True,
        max_detections=head.num_queries,
        reference=reference,
        **described,
    )
