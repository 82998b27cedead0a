"""SAM and SAM 2 of Hugging Face transformers, as an image encoder and a prompt decoder."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from edgedet.export.passes.cut_head import cut_at
from edgedet.export.passes.linear_layers import linear_to_conv
from edgedet.export.passes.transposed_to_conv import transposed_to_conv
from edgedet.export.sources.base import LaterStage, Request, Source
from edgedet.export.sources.capture import capture, torch
from edgedet.export.sources.head import Pixels, cut_source
from edgedet.export.sources.plain import with_masks
from edgedet.export.sources.pretrained import normalization_of, origin_of
from edgedet.export.sources.query_head import frame_size
from edgedet.export.sources.sam_modules import Encoder, PromptHead, lean_attention
from edgedet.graph import name_of, shape_of
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.decoders.prompted import ROLES
from edgedet.runtime.manifest import Thresholds
from edgedet.runtime.masks import Masks

# A box's two corners and a filler leave 13 of these places for points.
_PLACES = 16
# Attention's products have no weights and stay float: they are a quarter of ViT-B's work.
_INT8_FLOOR = 0.6
# Each image holds 4,096 tokens, and takes seconds.
_MAX_IMAGES = 8
_PROBES = np.array([(x, y) for y in (0.25, 0.5, 0.75) for x in (0.25, 0.5, 0.75)], np.float32)


def segmenter_source(network: Any, processor: Any, name: str, request: Request) -> Source:
    is_second, side = network.config.model_type == "sam2", network.prompt_encoder.input_image_size
    size, normalization = request.fixed_size((side, side), "SAM"), normalization_of(name, processor)
    pixels = Pixels.padded_with_mean(normalization, "stretch" if is_second else "top-left")
    with lean_attention(network):
        encoder = capture(Encoder(network).eval(), torch.zeros(1, 3, *size))
    linear_to_conv(encoder, lambda node: True)
    embeddings = {f"embedding_{index}": value for index, value in enumerate(encoder.graph.outputs)}

    decoder = {"kind": "prompted", "stage": "prompts", "point_filler": 1, "box_filler": int(is_second)}
    head = network.mask_decoder
    if is_second and head.dynamic_multimask_via_stability:
        decoder["stability"] = [
            head.dynamic_multimask_stability_delta,
            head.dynamic_multimask_stability_thresh,
        ]
    source = cut_source(
        encoder,
        embeddings,
        decoder,
        channels_last=True,
        pixels=pixels,
        labels=["object"],
        thresholds=Thresholds(conf=0, iou=None),
        reference=partial(_reference, network, pixels),
        origin=origin_of(name),
    )
    return replace(
        source,
        later={"prompts": LaterStage(_prompt_graph(network, source), int8=False)},
        masks=True,
        attends=True,
        int8_floor=_INT8_FLOOR,
        max_images=_MAX_IMAGES,
    )


def _prompt_graph(network: Any, source: Source) -> Any:
    shapes = {name_of(value): shape_of(value) for value in source.graph.graph.outputs}
    inputs = {"points": (1, _PLACES, 2), "roles": (1, _PLACES, len(ROLES)), **shapes}
    model = capture(PromptHead(network).eval(), tuple(torch.zeros(*shape) for shape in inputs.values()))
    for value, name in zip(model.graph.inputs, inputs):
        value.name = name
    cut_at(model, dict(zip(("masks", "scores"), model.graph.outputs)), channels_last=False)
    transposed_to_conv(model)
    return model


def _reference(network: Any, pixels: Pixels, prepared: np.ndarray, conf: float) -> Candidates:
    """The model's masks for box prompts. So that these hold things, they are the boxes of its masks for points."""
    size = prepared.shape[1:3]
    height, width = size if pixels.fit == "stretch" else frame_size(prepared, pixels.pad_value)

    def images(logits: Any) -> np.ndarray:
        return (torch.nn.functional.interpolate(logits[None], size, mode="bilinear")[0] > 0).numpy()

    with torch.inference_mode():
        embeddings = network.get_image_embeddings(torch.from_numpy(pixels.normalization.apply(prepared)))
        points = torch.from_numpy(_PROBES * np.array([width, height], np.float32))[None, :, None]
        guesses = network(image_embeddings=embeddings, input_points=points)
        best = guesses.pred_masks[0, torch.arange(len(_PROBES)), guesses.iou_scores[0].argmax(1)]
        boxes = np.unique(Masks.from_images(images(best)[:, :height, :width], size).windows, axis=0)
        prompts = torch.from_numpy(boxes).float()
        answers = network(image_embeddings=embeddings, input_boxes=prompts[None], multimask_output=False)
        found = Candidates(
            prompts.numpy(), answers.iou_scores[0, :, 0].numpy(), np.zeros(len(boxes), np.intp)
        )
        return with_masks(found, lambda rows: images(answers.pred_masks[0, rows, 0]))
