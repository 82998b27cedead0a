"""A graph with its decoding appended must give the candidates that the runtime's decoder gives."""

import json
from dataclasses import replace

import numpy as np
import pytest

from edgedet import Detector
from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene
from edgedet.export import export
from edgedet.export.decoding import with_decoding
from edgedet.export.sources import Source
from edgedet.export.writers import FORMATS
from edgedet.runtime.decoders import build_decoder
from edgedet.runtime.manifest import Manifest, Preprocess
from edgedet.validate import agreement
from tests.cli.test_commands import edgedet
from tests.fixtures import make
from tests.graphs import Net, write

VARIANTS = [
    *((kind, {}) for kind in make.KINDS),
    ("distances", {"activation": "softmax", "background": True, "clip": True}),
    ("distances", {"peaks": True, "multi_label": True, "power": 0.5}),
    ("anchors", {"centre": "anchor", "size": "exp", "size_gain": 0.2, "max_exponent": 0.1, "power": 0.5}),
    ("anchors", {"centre": "cell", "size": "square", "activation": "softmax"}),
    ("anchors", {"size": "linear", "activation": "linear"}),
    ("corners", {"max_distance": 0.5, "top_k": 72}),
    ("decoded", {"box_format": "yxyx", "objectness": {"output": "boxes", "column": 2}, "multi_label": True}),
]


def source_of(net, maps, decoder, nhwc=True):
    model = net.finish(*maps.values(), nhwc=nhwc)
    for output, name in zip(model.graph.outputs, maps):
        output.name = name
    return Source(model, Manifest((), Preprocess(make.HEIGHT, make.WIDTH), decoder, make.LABELS), None)


def candidates(source, format, folder, pixels):
    detector = Detector(write(source.graph, format, folder, manifest=source.manifest)[0], 1)
    return np.column_stack(build_decoder(detector.manifest)(detector.infer(pixels), 0.2)[:3])


def assert_decodes_alike(source, format, folder, pixels):
    expected = candidates(source, "onnx", folder, pixels)
    actual = candidates(with_decoding(source), format, folder, pixels)
    gaps = (np.abs(expected[:, None] - actual) * [1, 1, 1, 1, 100, 100]).max(axis=2)
    assert len(actual) == len(expected) >= 2
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 0.01


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("kind", "changes"), VARIANTS)
def test_every_kind_decodes_as_the_runtime_does(tmp_path, kind, changes, format):
    net = Net(make.HEIGHT, make.WIDTH)
    maps, parameters = make.KINDS[kind](net)
    source = source_of(net, maps, {"kind": kind, **parameters, **changes})
    assert_decodes_alike(source, format, tmp_path, net.feeds(1)[0]["image"])


def test_of_equal_neighbours_only_the_first_is_a_peak(tmp_path):
    net = Net(make.HEIGHT, make.WIDTH)
    maps, parameters = make.distances(net)
    source = source_of(net, maps, {"kind": "distances", **parameters, "peaks": True, "multi_label": True})
    assert_decodes_alike(source, "onnx", tmp_path, np.full((1, make.HEIGHT, make.WIDTH, 3), 40, np.uint8))


def test_rows_with_class_ids_a_count_and_columns_first(tmp_path):
    net = Net(make.HEIGHT, make.WIDTH)
    table = net.Sigmoid(net.Reshape(make.head(net, 5, 16), np.array([1, 5, 6])))
    nothing = net.Mul(net.ReduceMean(table, axes=[1, 2], keepdims=0), np.array(0, np.float32))
    ids, count = (net.Add(nothing, np.array(values, np.float32)) for values in ([[2, 0, 1, 1, 0, 2]], [4]))
    places = {
        "boxes": "table",
        "scores": {"output": "table", "column": 4},
        "class_ids": "ids",
        "count": "count",
    }
    decoder = {"kind": "decoded", **places, "box_format": "xyxy", "transposed": True}
    source = source_of(net, {"table": table, "ids": ids, "count": count}, decoder, nhwc=False)
    assert_decodes_alike(source, "onnx", tmp_path, net.feeds(1)[0]["image"])


def test_decoded_int8_files_find_what_the_raw_ones_do(tmp_path, signs_files, signs_calib):
    frames = [draw_scene(seed).image for seed in range(6)]
    for file in export(SIGNS_MODEL, outputs="decoded", calib=signs_calib, output=tmp_path):
        assert file.path.stem == "signs-decoded-int8" and file.verification.method == "estimate"
        raw, decoded = Detector(signs_files[file.format, "int8"]), Detector(file.path)
        outputs = [(tensor.dtype, tensor.shape) for tensor in decoded.manifest.stages[0].outputs]
        assert outputs == [("float32", (1, 1260, 4))] * 2
        found = ([detector(frame, 0.1) for frame in frames] for detector in (raw, decoded))
        agreed = agreement(*found, conf=0.25, iou=0.9, score_tolerance=0.02)
        assert agreed.reference_count > 6 and agreed.differences == 0


def test_a_wrong_decoding_fails_verification(tmp_path, signs_calib, monkeypatch):
    def mislabelled(source):
        decoded = with_decoding(source)
        decoder = {**decoded.manifest.decoder, "box_format": "cxcywh"}
        return replace(decoded, manifest=replace(decoded.manifest, decoder=decoder))

    monkeypatch.setattr("edgedet.export.candidate.with_decoding", mislabelled)
    for images in ([], ["--val", signs_calib]):
        result = edgedet("export", SIGNS_MODEL, "--outputs=decoded", "--format=onnx", "-o", tmp_path, *images)
        assert result.exit_code == 1 and "failed their verification" in result.stderr


def test_a_port_can_be_tested_from_the_golden_files_alone(tmp_path):
    from ai_edge_litert.interpreter import Interpreter
    from PIL import Image

    (file,) = export(SIGNS_MODEL, device="android-gpu", outputs="decoded", output=tmp_path)
    folder = tmp_path / "golden"
    assert edgedet("inspect", file.path, "--golden", folder).exit_code == 0
    golden = json.loads((folder / "golden.json").read_text())
    pixels, boxes, scores = (
        np.fromfile(folder / tensor["file"], tensor["dtype"]).reshape(tensor["shape"])
        for tensor in (golden["input"], *golden["outputs"])
    )
    interpreter = Interpreter(str(file.path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
    interpreter.invoke()
    assert np.allclose(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), boxes, atol=1e-3)
    place, best = golden["placement"], golden["detections"][0]
    assert Image.open(folder / golden["frame"]).size == (place["frame_width"], place["frame_height"])
    y, x, height, _ = boxes[0, scores[0].max(axis=1).argmax()]
    zoom = place["frame_height"] / place["height"]
    assert best["box"][1] == pytest.approx((y - height / 2 - place["top"]) * zoom, abs=0.01)
    assert best["box"][0] < (x - place["left"]) * zoom < best["box"][2]
    assert edgedet("inspect", file.path, "--golden", folder, "--image", folder / "frame.png").exit_code == 0
    assert "holds other files" in edgedet("inspect", file.path, "--golden", tmp_path).stderr
