"""Label a large folder on a Ray cluster, as JSON Lines. Every machine must see the folder at the same path.

python examples/ray_label_folder.py model-int8.onnx /mnt/photos labels.jsonl
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click
import ray

from edgedet import Detector, EdgedetError
from edgedet.files import whole_file
from edgedet.runtime.images import find_images


class Labeller:
    def __init__(self, detector: Detector, conf: float | None):
        self.detector, self.conf = detector, conf

    def __call__(self, row: dict[str, Any]) -> dict[str, str]:
        try:
            result = self.detector(row["item"], self.conf).to_dict()
        except EdgedetError as error:  # One damaged image must not end a long job.
            result = {"error": str(error)}
        return {"line": json.dumps({"source": row["item"], **result})}


@click.command(help=__doc__)
@click.argument("file")
@click.argument("folder", type=click.Path(exists=True, resolve_path=True))
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--conf", type=float)
def main(file: str, folder: str, output: Path, conf: float | None) -> None:
    if output.exists():
        raise click.UsageError(f"'{output}' exists. Name a new file.")
    # One engine a core. The pickled detector carries the model to each.
    detector = Detector(file, threads=1)
    detector.check(conf=conf)
    # Only paths pass through Ray; each actor reads its own images.
    labelled = ray.data.from_items([str(path) for path in find_images(folder)]).map(
        Labeller, fn_constructor_args=(detector, conf), compute=ray.data.ActorPoolStrategy(), num_cpus=1
    )
    with whole_file(output) as scratch, scratch.open("w", encoding="utf-8") as lines:
        for row in labelled.iter_rows():
            lines.write(row["line"] + "\n")


if __name__ == "__main__":
    main()
