"""Each parser of ours, on seeded damage to a good file: it gives a result or an EdgedetError, and nothing else.

EDGEDET_FUZZ multiplies the number of trials.
"""

import json
import os
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import edgedet.devices
from edgedet import Detector, EdgedetError
from edgedet.data import load_dataset
from edgedet.devices import load_profile
from edgedet.export.sources import Request, load_source
from edgedet.runtime import network
from edgedet.runtime.decoders import KINDS
from edgedet.runtime.engines import load_engine
from edgedet.runtime.manifest import METADATA_KEY
from tests.data import layouts
from tests.families import darknet_models
from tests.fixtures import make

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROUNDS = int(os.environ.get("EDGEDET_FUZZ", 1))
WORDS = [
    *("", "0", "-1", "1", "7", "0.5", "1e999", "nan", "99999999999999999999", "65536", "true", "null"),
    *("x", '"x"', '""', "[]", "{}", "[[1]]", "é", "\0", "\n", ",", "../x"),
]
VALUES = [None, True, 0, -1, 3, 0.5, 1e30, 10**12, float("nan"), "", "x", [], [0], [[]], {}, {"x": 1}]


def damaged_text(text, chance):
    tokens, lines = re.findall(r'"[^"\n]*"|[\w.-]+|.', text, re.DOTALL), text.splitlines(keepends=True)
    kind, line = chance.random(), chance.randrange(len(lines))
    if kind < 0.75:
        words = [index for index, token in enumerate(tokens) if len(token) > 1 or token.isalnum()]
        tokens[chance.choice(words)] = chance.choice([*WORDS, tokens[chance.choice(words)]])
        return "".join(tokens)
    if kind < 0.95:
        return "".join(lines[:line] + lines[line : line + 1] * chance.choice([0, 2]) + lines[line + 1 :])
    return text[: chance.randrange(len(text))]


def damaged_json(text, chance):
    def slots(part):
        for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
            yield part, key
            yield from slots(part[key])

    data = json.loads(text)
    # The tensors' many fields would otherwise take nearly every trial.
    part, key = chance.choice(
        list(slots(chance.choice([data, data["decoder"]] if "decoder" in data else [data])))
    )
    if chance.random() < 0.2:
        del part[key]
    else:
        part[key] = chance.choice(VALUES)
    return json.dumps(data)


def fuzz(text, damage, read, trials):
    read(text)
    refused = 0
    for seed in range(trials * ROUNDS):
        changed = damage(text, random.Random(seed))
        try:
            read(changed)
        except EdgedetError:
            refused += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}: {changed!r}") from error
    assert refused > trials / 10


def fuzz_file(path, read, trials):
    def write_and_read(text):
        path.write_text(text, encoding="utf-8")
        read()

    fuzz(path.read_text(), damaged_json if path.suffix == ".json" else damaged_text, write_and_read, trials)


@pytest.mark.parametrize("kind", KINDS)
def test_manifests(kind, monkeypatch):
    path = make.FOLDER / f"v1-{kind}" / "net.onnx"
    engines = {stage: load_engine(stage, 1) for stage in Detector(path).network.stage_paths}
    monkeypatch.setattr(network, "load_engine", lambda stage, *settings: engines[stage])

    def read(text):
        for engine in engines.values():
            engine.metadata = {METADATA_KEY: text}
        found = make.detect(path)
        json.dumps(found.to_dict(None if found.masks is None else "rle"))

    fuzz(next(iter(engines.values())).metadata[METADATA_KEY], damaged_json, read, 300)


@pytest.mark.parametrize(
    "build", [darknet_models.version_1, darknet_models.version_2, darknet_models.version_4]
)
def test_darknet_settings(build, tmp_path):
    cfg = Path(build(tmp_path)["model"]).with_suffix(".cfg")
    fuzz_file(cfg, lambda: load_source(cfg, Request()), 60)


@pytest.mark.parametrize("layout", ["yolo", "data.yaml", "coco", "voc", "open_images", "gtsdb"])
def test_labels(layout, tmp_path):
    path = getattr(layouts, layout, layouts.yolo)(tmp_path)

    def read():
        for sample in load_dataset(tmp_path).samples:
            assert sample.annotations is None or np.isfinite(sample.annotations.boxes).all()

    fuzz_file(tmp_path / layout if "." in layout else path, read, 300)


@pytest.mark.parametrize("name", ["jetson-nano", "ios"])
def test_profiles(name, tmp_path):
    path = tmp_path / "mine.toml"
    shutil.copy(Path(edgedet.devices.__file__).with_name("profiles") / f"{name}.toml", path)
    fuzz_file(path, lambda: load_profile(path), 200)
