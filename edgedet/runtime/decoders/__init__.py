"""Decoders turn a graph's raw outputs into candidate boxes. A manifest names the kind and its parameters."""

from __future__ import annotations

from typing import Callable

from edgedet.errors import ModelError
from edgedet.runtime.decoders.anchors import AnchorDecoder
from edgedet.runtime.decoders.base import Candidates, Decoder, RunStage
from edgedet.runtime.decoders.corners import CornerDecoder
from edgedet.runtime.decoders.decoded import RowDecoder
from edgedet.runtime.decoders.distances import DistanceDecoder
from edgedet.runtime.decoders.prompted import PromptDecoder
from edgedet.runtime.decoders.prototypes import PrototypeDecoder
from edgedet.runtime.decoders.regions import RegionDecoder
from edgedet.runtime.manifest import Manifest, damaged_manifest

__all__ = ["KINDS", "Candidates", "Decoder", "build_decoder"]

KINDS: dict[str, Callable[..., Decoder]] = {
    "distances": DistanceDecoder,
    "anchors": AnchorDecoder,
    "corners": CornerDecoder,
    "decoded": RowDecoder,
    "prototypes": PrototypeDecoder,
    "regions": RegionDecoder,
    "prompted": PromptDecoder,
}


def build_decoder(
    manifest: Manifest,
    blame: Callable[[object], ModelError] = damaged_manifest,
    *,
    run: RunStage | None = None,
) -> Decoder:
    """`blame` words the error for parameters that do not fit."""
    parameters = dict(manifest.decoder)
    if len(manifest.stages) > 1:
        parameters["run"] = run
    try:
        kind = parameters.pop("kind")
        if kind not in KINDS:
            raise ModelError(f"it needs the decoder {kind!r}, which this edgedet lacks. Upgrade edgedet.")
        return KINDS[kind](manifest, **parameters)
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        raise blame(error) from error
