"""What is particular to transformers' detectors: the padding mask, the folder's files and the network."""

import json
import shutil
import socket

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from edgedet import Detector, EdgedetError
from edgedet.demo.scenes import draw_scene
from edgedet.export import export
from edgedet.export.passes.grid_sample import gather_samples
from edgedet.export.sources import Request, load_source
from edgedet.export.sources.pretrained import read_pretrained
from edgedet.graph import GraphRunner
from tests.families import transformer_models
from tests.graphs import Net


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return transformer_models.detr(tmp_path_factory.mktemp("detr"))["model"]


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    asked = []

    def refuse(host, *_, **__):
        asked.append(host)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not asked


def edit(file, **changes):
    file.write_text(json.dumps({**json.loads(file.read_text()), **changes}))


def test_a_padded_frame_gives_what_transformers_gives_it_in_a_batch(saved, tmp_path):
    model = transformers.AutoModelForObjectDetection.from_pretrained(saved)
    processor = transformers.AutoImageProcessor.from_pretrained(saved)
    # Sizes that neither side resizes, and whose batch is as large as the file's input.
    frames = [draw_scene(0, (96, 192)).image[:height, :width] for height, width in [(96, 100), (64, 192)]]
    with torch.no_grad():
        outputs = model(**processor(frames, do_resize=False, return_tensors="pt"))
    expected = processor.post_process_object_detection(outputs, 0, [frame.shape[:2] for frame in frames])
    (file,) = export(saved, formats="tflite", output=tmp_path)
    for frame, wanted in zip(frames, expected):
        found = Detector(file.path)(frame, conf=0)
        boxes = wanted["boxes"].numpy().clip(0, frame.shape[1::-1] * 2)
        nearest = np.abs(boxes[:, None] - found.boxes).max(axis=2).argmin(axis=1)
        # The padding's colour is rounded to whole levels.
        np.testing.assert_allclose(found.boxes[nearest], boxes, atol=0.1)
        np.testing.assert_allclose(found.scores[nearest], wanted["scores"], atol=0.005)


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"model_type": "conditional_detr"}, "'conditional_detr'.*one of these: detr"),
        ("config.json", {"architectures": ["DetrForSegmentation"]}, "panoptic head"),
        ("config.json", {"num_queries": 13}, "do not fit its config.json.*query"),
        ("config.json", {"d_model": "wide"}, "cannot load"),
        ("preprocessor_config.json", {"image_mean": [None, 0, 0]}, "impossible mean"),
        ("preprocessor_config.json", {"do_resize": False}, "no bound"),
        ("preprocessor_config.json", {"pad_size": {"height": 200, "width": 200}}, "pad_size"),
    ],
)
def test_settings_that_are_refused(folder, file, changes, message):
    edit(folder / file, **changes)
    with pytest.raises(EdgedetError, match=message):
        load_source(folder, Request())


@pytest.mark.parametrize("file", ["config.json", "preprocessor_config.json", "model.safetensors"])
def test_files_that_are_cut_short_or_missing(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:100])
    with pytest.raises(EdgedetError, match="cannot load"):
        load_source(folder, Request())
    (folder / file).unlink()
    with pytest.raises(EdgedetError, match=f"has no {file}"):
        load_source(folder, Request())


def test_missing_weights_are_not_made_up(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({key: weights[key] for key in weights if "class" not in key}, folder / "model.safetensors")
    with pytest.raises(EdgedetError, match=r"2 tensors are missing.*class_labels"):
        load_source(folder, Request())


def test_a_pickle_needs_trust_and_the_folders_code_never_runs(folder):
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    (folder / "own.py").write_text("raise SystemExit('ran')")
    edit(
        folder / "config.json",
        auto_map={"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"},
    )
    with pytest.raises(EdgedetError, match="--trust"):
        load_source(folder, Request())
    model, _ = read_pretrained(str(folder), {"detr": "AutoModelForObjectDetection"}, trust=True)
    assert model.class_labels_classifier.weight.equal(weights["class_labels_classifier.weight"])


def test_a_timm_backbone_as_transformers_4_named_it_is_not_fetched(folder):
    config = transformers.AutoConfig.from_pretrained(folder)
    config.backbone_config = transformers.TimmBackboneConfig(backbone="test_resnet", out_indices=[4])
    transformers.DetrForObjectDetection(config).save_pretrained(folder)
    old = {"backbone": "test_resnet", "backbone_kwargs": {"in_chans": 3, "out_indices": [4]}}
    edit(
        folder / "config.json",
        backbone_config=None,
        use_timm_backbone=True,
        use_pretrained_backbone=True,
        **old,
    )
    model, _ = read_pretrained(str(folder), {"detr": "AutoModelForObjectDetection"}, trust=False)
    assert model.config.backbone_config.backbone == "test_resnet"


@pytest.mark.parametrize("name", ["runs/best.pt", "runs/net.tflite", "here/detr", "detr", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    with pytest.raises(EdgedetError, match="no model file"):
        load_source(name, Request())


@pytest.mark.parametrize("seed", range(5))
def test_gathered_samples_equal_grid_sample(seed):
    net = Net(seed=seed)
    net.graph.opset_imports[""] = 16
    maps = net.Reshape(net.stem(), np.array([2, 4, 12, 20]))
    # A third of the points lie outside the map, and some exactly on its border.
    grid = net.random.uniform(-1.25, 1.25, (2, 7, 5, 2)).round(2 if seed else 0).astype(np.float32)
    model, (feed,) = net.finish(net.GridSample(maps, grid)), net.feeds(1)
    (expected,) = GraphRunner(model)(feed).values()
    gather_samples(model)
    assert "GridSample" not in {node.op_type for node in model.graph}
    np.testing.assert_allclose(*GraphRunner(model)(feed).values(), expected, atol=1e-4)
