"""Each profile's export. What is asserted here is read with onnx and LiteRT, not with our own rule checker."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

from edgedet import Detector, EdgedetError
from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene, write_dataset
from edgedet.devices import Board, all_profiles, load_profile
from edgedet.export import export, int8, recipes
from edgedet.export.verification import Verification, Verifier
from edgedet.graph import GraphRunner, name_of
from edgedet.quantize.layers import is_layer, multiply_accumulates
from edgedet.quantize.plan import Quantizer, Scheme
from edgedet.runtime.preprocess import prepare
from edgedet.validate import Drop
from tests.cli.test_commands import edgedet
from tests.conftest import ROOT, program
from tests.devices.boards import write_root
from tests.graphs import Net, relative_error, run_written, write
from tests.remote.test_other_systems import old_python  # noqa: F401

DEFAULT_FILES = {
    **dict.fromkeys(["rpi-zero2w", "rpi3", "rpi4", "rpi5", "rpi-32bit", "android-cpu"], "int8.tflite"),
    **dict.fromkeys(
        ["jetson-xavier-nx", "jetson-orin-nano", "jetson-orin-nx", "jetson-agx-orin"], "int8.onnx"
    ),
    **dict.fromkeys(["android-gpu", "ios"], "fp16.tflite"),
    **dict.fromkeys(["x86", "x86-vnni"], "int8.xml"),
    "jetson-nano": "fp16.onnx",
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    calib = write_dataset(tmp_path_factory.mktemp("calib"), range(1000, 1012))

    def run(device, **options):
        folder = tmp_path_factory.mktemp("files")
        return export(SIGNS_MODEL, device=device, calib=calib, output=folder, **{"max_drop": 3, **options})

    return run


def constants(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


@pytest.mark.parametrize("device", [profile.name for profile in all_profiles()])
def test_each_profile_gets_its_default_file(exported, device):
    (file,) = exported(device)
    assert file.path.name == f"signs-{device}-{DEFAULT_FILES[device]}"
    detector, scene = Detector(file.path), draw_scene(3)
    assert sorted(detector(scene.image, conf=0.5).class_ids) == sorted(scene.class_ids)
    engine = load_profile(device).engine_for()
    assert detector.engine.signature().inputs[0].dtype == engine.input_type
    assert detector.manifest.origin["device"]["threads"] == engine.threads


@pytest.mark.parametrize("device", ["rpi5", "jetson-orin-nano", "android-gpu", "ios", "x86"])
def test_every_other_file_that_a_profile_offers(exported, device):
    profile = load_profile(device)
    formats = list(dict.fromkeys(engine.format for engine in profile.engines))
    files = exported(device, formats=formats, precision=["int8", "fp16", "fp32"], outputs="decoded")
    offered = {(format, one) for format in formats for one in profile.engine_for(format).precisions}
    assert {(file.format, file.precision) for file in files} == offered
    assert all(file.verification.agreement > 0.9 for file in files)


def test_tensorrt_gets_symmetric_int8_and_no_rewrites_for_onnx_runtime(exported):
    model = onnx.load(exported("jetson-orin-nano")[0].path)
    onnx.checker.check_model(model, full_check=True)
    values, makers = constants(model), {node.output[0]: node for node in model.graph.node}
    points = [values[node.input[2]] for node in model.graph.node if node.op_type.endswith("uantizeLinear")]
    assert points and all(point.dtype == np.int8 and not point.any() for point in points)
    layers = [node for node in model.graph.node if node.op_type == "Conv"]
    assert all(makers[name].op_type == "DequantizeLinear" for layer in layers for name in layer.input[:2])
    assert all(values[layer.input[2]].dtype == np.float32 for layer in layers)
    stem = values[makers[layers[0].input[1]].input[0]]
    assert stem.shape[1] == 3 and np.abs(stem).max() == 127
    assert "Resize" in {node.op_type for node in model.graph.node}
    assert all(
        makers[node.input[0]].op_type == "Conv" for node in model.graph.node if node.op_type == "Sigmoid"
    )


def test_the_nano_gets_float16_at_opset_13_and_its_next_step(tmp_path):
    result = edgedet("export", SIGNS_MODEL, "--device", "jetson-nano", "-o", tmp_path)
    assert "trtexec --onnx=signs-jetson-nano-fp16.onnx --fp16" in result.stdout
    assert "Latency on this host" in result.stdout and "not on jetson-nano" in result.stdout
    model = onnx.load(tmp_path / "signs-jetson-nano-fp16.onnx")
    assert (onnx.load(SIGNS_MODEL).opset_import[0].version, model.opset_import[0].version) == (17, 13)
    assert model.ir_version == 7
    weights = [constants(model)[node.input[1]] for node in model.graph.node if node.op_type == "Conv"]
    assert {array.dtype.name for array in weights} == {"float16"}


def test_a_phones_gpu_gets_four_axes_and_no_int64(exported):
    tensors = Interpreter(str(exported("android-gpu", outputs="decoded")[0].path)).get_tensor_details()
    assert max(len(tensor["shape"]) for tensor in tensors) == 4
    assert {tensor["dtype"] for tensor in tensors} == {np.float32, np.float16, np.int32}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"device": "jetson-nano", "precision": "int8"}, "Maxwell GPU has no INT8"),
        ({"device": "rpi-32bit", "formats": "onnx"}, "no build for 32-bit ARM"),
        ({"device": "rpi5", "precision": "int8"}, "--calib"),
        ({"device": "rpi6"}, "no device 'rpi6'"),
        ({"outputs": "boxes"}, "'raw' or 'decoded'"),
    ],
)
def test_refusals_come_before_the_model_is_read(tmp_path, options, reason):
    with pytest.raises(EdgedetError, match=reason):
        export(tmp_path / "absent.pt", output=tmp_path, **options)


def test_without_images_an_int8_device_gets_float_and_a_note(tmp_path):
    (file,) = export(SIGNS_MODEL, device="rpi5", output=tmp_path)
    assert file.precision == "fp32" and "--calib" in file.notes[0]


def test_an_int8_input_which_mediapipe_cannot_feed_is_refused(tmp_path):
    (tmp_path / "app.toml").write_text('inherits = "android-cpu"\nengines.litert.input_type = "int8"')
    with pytest.raises(EdgedetError, match=r"input_type.*uint8"):
        export(SIGNS_MODEL, device=tmp_path / "app.toml", outputs="decoded", output=tmp_path)


def test_a_users_profile_is_enforced_and_names_the_models_node(tmp_path):
    (tmp_path / "bell.toml").write_text(
        'inherits = "rpi4"\nengines.litert.forbidden_operators = ["MAX_POOL_2D"]'
    )
    pool = next(node for node in onnx.load(SIGNS_MODEL).graph.node if node.op_type == "MaxPool")
    with pytest.raises(EdgedetError, match=f"would not run on bell(?s:.*){pool.name}"):
        export(SIGNS_MODEL, device=tmp_path / "bell.toml", output=tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_a_devices_fallback_is_costed_in_multiply_accumulates(exported, monkeypatch):
    costs = []
    monkeypatch.setattr(int8, "layer_harm", lambda source, *others: costs.append(source.graph.graph) or {})
    monkeypatch.setattr(int8, "fallbacks", lambda harm, cost, allowed: costs.append(cost) or [])
    over_budget = Verification("map", "", passed=False, drop=Drop(9, 8, 10))
    monkeypatch.setattr(Verifier, "__call__", lambda self, detector: over_budget)
    with pytest.raises(EdgedetError, match="failed their verification"):
        exported("rpi4")
    graph, cost = costs[:2]
    assert all(cost[name_of(layer)] == multiply_accumulates(layer) for layer in filter(is_layer, graph))


@pytest.mark.parametrize(("flags", "bits"), [(("avx2",), 7), (("avx2", "avx_vnni"), 8)])
def test_openvino_keeps_7_bits_on_a_host_that_could_not_verify_8(monkeypatch, flags, bits):
    host = replace(Board.read(), compatible=(), architecture="x86_64", cpu_flags=flags)
    monkeypatch.setattr(Board, "read", lambda: host)
    chosen = recipes.choose_recipes(["openvino", "onnx"], None, load_profile("x86-vnni"), calibrated=True)
    assert [recipe.scheme.weight_bits for recipe in chosen] == [bits, 8]
    assert bool(list(chosen[0].notes(calibrated=True))) == (bits == 7)


WITHOUT_VNNI = """
import sys, numpy as np, onnxruntime
from pathlib import Path
from edgedet.runtime.engines import load_engine

feed = {"image": np.full((1, 12, 20, 3), 255, np.uint8)}
plain = onnxruntime.InferenceSession(sys.argv[1]).run(None, feed)
ours = [next(iter(load_engine(Path(path), 1).run(feed).values())) for path in sys.argv[1:]]
print([int(array.max()) for array in (*plain, *ours)])
"""


def test_8_bit_weights_do_not_saturate_on_x86_without_vnni(tmp_path):
    if Board.read().architecture != "x86_64":
        pytest.skip("emulates an older x86 CPU under this interpreter")
    net = Net()
    stem = net.Conv(net.pixels, np.ones((16, 3, 3, 3), np.float32))
    model = net.finish(
        net.Conv(net.Conv(stem, np.ones((16, 16, 1, 1), np.float32)), np.ones((16, 16, 1, 1), np.float32))
    )
    white = {"image": np.full((1, 12, 20, 3), 255, np.uint8)}
    plan = Quantizer(model, [white], schemes=[Scheme(weight_bits=8)]).plan()
    paths = [write(model, format, tmp_path, "int8", plan)[0] for format in ("onnx", "tflite")]
    write_root(tmp_path, {"proc/cpuinfo": "processor : 0\nflags : sse2 avx avx2\n"})
    command = [
        program("qemu-x86_64-static"),
        "-cpu",
        "Haswell",
        "-L",
        tmp_path,
        sys.executable,
        "-c",
        WITHOUT_VNNI,
        *paths,
    ]
    plain, ours, tflite = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert plain < 200 and ours >= 253 and tflite >= 125


def test_a_float_layer_between_two_quantizers_stays_float(tmp_path):
    net = Net()
    # One large weight on a dead channel: rounded to its scale, all the others would vanish.
    stem = net.Conv(
        net.pixels, net.weights(8, 3, 1, 1, gain=1 / 64) * (np.arange(8) > 0)[:, None, None, None]
    )
    weights = net.weights(8, 8, 1, 1)
    weights[:, 0] = 1000
    kept = net.Conv(stem, weights, net.weights(8))
    model, feeds = net.finish(net.conv(kept, 8, 4)), net.feeds()
    plan = Quantizer(model, feeds).plan([name_of(kept.producer())])
    (expected,) = GraphRunner(model)(feeds[0]).values()
    (actual,) = run_written(model, "onnx", tmp_path, feeds[0], "int8", plan).values()
    assert relative_error(actual, expected) < 0.1


OLD_ONNX_RUNTIME = """
import sys, numpy as np, onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
np.savez(sys.argv[3], *session.run(None, {"image": np.load(sys.argv[2])}))
"""


@pytest.mark.parametrize("device", ["jetson-nano", "jetson-orin-nano"])
def test_jetson_files_run_in_the_first_onnx_runtime_with_opset_13(exported, old_python, tmp_path, device):  # noqa: F811
    def run(version, code, *arguments):
        folders = [old_python.parents[1] / f"onnxruntime-{version}", ROOT]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}
        done = subprocess.run(
            [old_python, "-c", code, *arguments], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    (file,) = exported(device, outputs="decoded")
    detector = Detector(file.path)
    pixels = prepare(draw_scene(3).image, detector.manifest.preprocess)[0]
    np.save(tmp_path / "in.npy", pixels.astype(detector.manifest.stages[0].inputs[0].dtype))
    run("1.6.0", OLD_ONNX_RUNTIME, file.path, tmp_path / "in.npy", tmp_path / "out.npz")
    scores = detector.infer(pixels)["decoded_scores"]
    assert scores.max() > 0.5 and np.abs(np.load(tmp_path / "out.npz")["arr_1"] - scores).max() < 0.1
    # The oldest release that edgedet itself runs on takes our session options.
    run("1.16.0", "import sys, edgedet; edgedet.Detector(sys.argv[1])", file.path)
