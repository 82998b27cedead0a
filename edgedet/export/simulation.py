"""Run a source's graphs in memory, in float or under a plan, as far as its candidates before NMS."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Callable, Iterable, Mapping

import numpy as np

from edgedet.export.image_sets import spread
from edgedet.export.passes.camera_input import INPUT_NAME
from edgedet.export.sources import Source
from edgedet.export.writers.base import describe_stage
from edgedet.export.writers.qdq import with_quantizers
from edgedet.graph import GraphRunner
from edgedet.quantize.plan import Plan
from edgedet.runtime.decoders import Candidates, build_decoder
from edgedet.runtime.manifest import MAIN_STAGE
from edgedet.runtime.preprocess import place
from edgedet.runtime.selection import Selection

Feed = Mapping[str, np.ndarray]
_FEEDS_AN_IMAGE, _MASKS_AN_IMAGE = 2, 8


def simulate(
    source: Source, plan: Plan | None = None, watch: Callable[[str, Feed], None] | None = None
) -> Callable[[np.ndarray, float], Candidates]:
    """A function of prepared pixels and a lowest score. Later stages stay float, and `watch` sees their inputs."""
    graphs = {**source.graphs, MAIN_STAGE: with_quantizers(source.graph, plan) if plan else source.graph}
    runners = {name: GraphRunner(graph) for name, graph in graphs.items()}

    def run(stage: str, feed: Feed) -> dict[str, np.ndarray]:
        if watch:
            watch(stage, feed)
        return runners[stage](feed)

    stages = tuple(replace(describe_stage(graph, plan), name=name) for name, graph in graphs.items())
    decode = build_decoder(replace(source.manifest, stages=stages), run=run)
    return lambda pixels, conf: decode(runners[MAIN_STAGE]({INPUT_NAME: pixels}), conf)


def later_feeds(source: Source, inputs: Iterable[np.ndarray]) -> dict[str, list[Feed]]:
    """Some of what each later stage is given, for these prepared pixels."""
    seen: dict[str, list[Feed]] = defaultdict(list)
    kept: dict[str, list[Feed]] = defaultdict(list)
    run, settings = (
        simulate(source, watch=lambda stage, feed: seen[stage].append(feed)),
        source.manifest.preprocess,
    )
    best = Selection.resolve(source.manifest, conf=0, max_detections=_MASKS_AN_IMAGE)
    for pixels in inputs:
        found = run(pixels, 0)
        if found.paint:
            found.paint(best.choose(found), place(settings.height, settings.width, settings))
        for stage, feeds in seen.items():
            kept[stage] += spread(feeds, _FEEDS_AN_IMAGE)
        seen.clear()
    return kept
