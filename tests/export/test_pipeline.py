import av
import numpy as np
import onnx
import onnx_ir as ir
import pytest
from PIL import Image

from edgedet import Detector, EdgedetError
from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene, write_dataset
from edgedet.export import ExportError, export, int8, pipeline
from edgedet.export.image_sets import choose_images
from edgedet.export.sources import Request, load_source
from edgedet.graph import add_node, constant, set_constant
from edgedet.quantize.layers import is_layer


def changed_model(folder, change):
    model = ir.load(SIGNS_MODEL)
    result = change(model.graph)
    model.graph.sort()
    ir.save(model, folder / "changed.onnx")
    return folder / "changed.onnx", result


def convolutions(graph):
    return [node for node in graph if node.op_type == "Conv"]


def test_names_sizes_and_manifest(tmp_path):
    labels = {1: "b", 0: "a", 2: "c", 3: "d"}
    (file,) = export(SIGNS_MODEL, formats="tflite", size=(96, 160), labels=labels, output=tmp_path)
    assert list(tmp_path.iterdir()) == [file.path] == [tmp_path / "signs-96x160-fp32.tflite"]
    manifest = Detector(file.path).manifest
    assert manifest.stages[0].inputs[0].shape == (1, 96, 160, 3) and manifest.labels == tuple("abcd")
    assert "accuracy unmeasured" in manifest.verification["summary"]


@pytest.mark.parametrize(
    ("frame", "size"),
    [((1920, 1080), (384, 640)), ((1080, 1920), (640, 384)), ((320, 240), (480, 640)), ((9, 9), (640, 640))],
)
def test_the_smallest_input_that_holds_a_frame(frame, size):
    assert Request(frame=frame[::-1]).input_size((640, 640), 32) == size


def rename(graph):
    for index, node in enumerate(graph):
        node.name = f"n{index * 7919 % 1009}"
        for number, value in enumerate(node.outputs):
            value.name = f"{node.name}.{number}"


def test_the_cut_does_not_depend_on_names(tmp_path):
    (file,) = export(changed_model(tmp_path, rename)[0], formats="onnx", output=tmp_path)
    scene = draw_scene(3)
    assert sorted(Detector(file.path)(scene.image, conf=0.5).class_ids) == sorted(scene.class_ids)


def test_what_is_quantized_does_not_depend_on_names(signs_files, tmp_path):
    def operators(path):
        return sorted(node.op_type for node in onnx.load(path).graph.node)

    model, calib = changed_model(tmp_path, rename)[0], write_dataset(tmp_path / "calib", range(6))
    (file,) = export(model, formats="onnx", calib=calib, max_drop=100, output=tmp_path)
    assert operators(file.path) == operators(signs_files["onnx", "int8"])


def swap_channels(source):
    stem = next(filter(is_layer, source.graph.graph))
    set_constant(stem, 1, constant(stem, 1)[:, ::-1])


def shift_labels(source):
    for output in source.graph.graph.outputs[1::2]:
        conv = output.producer().inputs[0].producer()
        for index in (1, 2):
            set_constant(conv, index, np.roll(constant(conv, index), 1, axis=0))


def wrong_stride(source):
    for level in source.manifest.decoder["levels"]:
        level["stride"] *= 1.25


@pytest.mark.parametrize("fault", [swap_channels, shift_labels, wrong_stride])
@pytest.mark.parametrize(("precision", "images"), [("fp32", True), ("fp16", True), ("fp32", False)])
def test_a_faulty_file_is_not_handed_over(fault, precision, images, signs_dataset, tmp_path, monkeypatch):
    def load_faulty(*arguments):
        source = load_source(*arguments)
        fault(source)
        return source

    monkeypatch.setattr(pipeline, "load_source", load_faulty)
    with pytest.raises(ExportError, match="not kept"):
        export(
            SIGNS_MODEL,
            formats="onnx",
            precision=precision,
            val=signs_dataset if images else None,
            output=tmp_path,
        )
    assert list(tmp_path.iterdir()) == []


def plant_fragile_layer(graph):
    """One channel is always silent, and the next layer gives it huge weights: harmless, until they are rounded."""
    first, second = (node for node in convolutions(graph) if "class_heads.0" in node.name)
    weights, bias = constant(first, 1), constant(first, 2)
    set_constant(first, 1, np.concatenate([weights, 0 * weights[:1]]))
    set_constant(first, 2, np.append(bias, np.float32(0)))
    weights = constant(second, 1)
    set_constant(second, 1, np.concatenate([weights, np.full_like(weights[:, :1], 500)], axis=1))
    return second.name


def test_the_fallback_restores_a_fragile_layer_alone(signs_calib, tmp_path):
    model, fragile = changed_model(tmp_path, plant_fragile_layer)
    files = export(model, calib=signs_calib, max_drop=2, output=tmp_path)
    assert len(files) == 3
    for file in files:
        assert file.float_layers == (fragile,) and 0.8 < file.int8_share < 1
        assert file.verification.drop.points <= 2
        assert Detector(file.path).manifest.quantization["float_layers"] == [fragile]


def test_a_budget_that_cannot_be_met_says_what_would_meet_it(signs_calib, tmp_path):
    model, _ = changed_model(tmp_path, plant_fragile_layer)
    with pytest.raises(ExportError, match=r"--max-drop \d\d.* or --min-int8-share 0.9"):
        export(
            model, formats="tflite", calib=signs_calib, max_drop=2, min_int8_share=1, output=tmp_path / "out"
        )
    assert list((tmp_path / "out").iterdir()) == []


def test_labels_measure_the_drop_but_a_few_cannot_fail_a_good_file(signs_calib, tmp_path):
    for seed in range(3):
        few = write_dataset(tmp_path / str(seed), range(3000 + 6 * seed, 3006 + 6 * seed))
        (file,) = export(
            SIGNS_MODEL, formats="tflite", calib=signs_calib, val=few, max_drop=2, output=few.parent
        )
        assert file.float_layers == () and file.verification.images == 6


def test_layers_are_kept_in_float_by_pattern(signs_calib, signs_dataset, tmp_path):
    options = {"calib": signs_calib, "val": signs_dataset, "max_drop": 5, "output": tmp_path}
    (file,) = export(SIGNS_MODEL, formats="onnx", keep_float="*class_heads.2*", **options)
    assert len(file.float_layers) == 2 and all("class_heads.2" in name for name in file.float_layers)
    assert file.verification.method == "map"


def test_no_image_both_calibrates_and_judges(signs_calib, signs_dataset, tmp_path):
    for val in (None, signs_calib, signs_dataset):
        images = choose_images(signs_calib, val, tmp_path)
        assert len(images.calibration) >= 32 and len(images.check) >= 16
        assert not set(images.calibration) & set(images.check)


def test_pictures_of_any_mode_calibrate_on_the_pixels_that_detection_sees(tmp_path, monkeypatch):
    modes = ["RGB", "L", "RGBA", "P", "CMYK", "LA", "RGB"]
    (tmp_path / "photos").mkdir()
    for seed, mode in enumerate(modes):
        Image.fromarray(draw_scene(seed, (333, 517)).image).convert(mode).save(
            tmp_path / f"photos/{seed}.tif"
        )
    calibrated, detected, quantizer = [], [], int8.Quantizer

    def recording_quantizer(model, feeds, **options):
        calibrated.extend(feeds)
        return quantizer(model, calibrated, **options)

    monkeypatch.setattr(int8, "Quantizer", recording_quantizer)
    options = {"formats": "onnx", "size": (96, 160), "max_drop": 100, "output": tmp_path}
    (file,) = export(SIGNS_MODEL, calib=tmp_path / "photos", **options)
    detector = Detector(file.path)
    run = detector.engine.run
    monkeypatch.setattr(
        detector.engine, "run", lambda feed: detected.append(feed["image"].copy()) or run(feed)
    )
    for path in choose_images(tmp_path / "photos", None, tmp_path).calibration:
        with Image.open(path) as picture:
            drawn = detector(picture, conf=0).draw(picture)
        assert (drawn.mode, drawn.size) == ("RGB", (517, 333))
    assert np.shape(detected) == (5, 1, 96, 160, 3)
    assert np.array_equal([feed["image"] for feed in calibrated], detected)


def test_calibrating_on_a_video(tmp_path):
    with av.open(tmp_path / "drive.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=640, height=360, bit_rate=8_000_000)
        for seed in range(30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(draw_scene(seed).image, format="rgb24")))
        container.mux(stream.encode())
    (file,) = export(SIGNS_MODEL, formats="tflite", calib=tmp_path / "drive.mp4", max_drop=3, output=tmp_path)
    assert (file.precision, file.verification.images) == ("int8", 10) and file.verification.agreement > 0.9


def test_replacing_a_file_made_another_way_needs_force(signs_dataset, tmp_path):
    options = {"formats": "onnx", "output": tmp_path}
    (first,) = export(SIGNS_MODEL, **options)
    original = first.path.read_bytes()
    export(SIGNS_MODEL, **options)
    with pytest.raises(EdgedetError, match=r"other options \(val\).*--force"):
        export(SIGNS_MODEL, val=signs_dataset, **options)
    assert first.path.read_bytes() == original
    export(SIGNS_MODEL, val=signs_dataset, force=True, **options)
    assert Detector(first.path).manifest.verification["method"] == "detections"
    export(SIGNS_MODEL, labels=list("abcd"), force=True, **options)
    with pytest.raises(EdgedetError, match=r"other options \(labels\)"):
        export(SIGNS_MODEL, labels=list("dcba"), **options)
    (tmp_path / "signs-fp32.bin").write_text("the user's own")
    with pytest.raises(EdgedetError, match=r"signs-fp32\.bin' exists"):
        export(SIGNS_MODEL, output=tmp_path, formats="openvino")
    first.path.write_text("the user's own")
    with pytest.raises(EdgedetError, match="no edgedet export"):
        export(SIGNS_MODEL, **options)


def test_an_unknown_operator_stops_the_export_before_calibration(signs_calib, tmp_path):
    def add_operator(graph):
        second = convolutions(graph)[1]
        second.replace_input_with(
            0, add_node(graph, "LpNormalization", [second.inputs[0]], "odd_one", axis=1)
        )

    steps = []
    with pytest.raises(EdgedetError, match=r"'odd_one' \(LpNormalization\)"):
        export(
            changed_model(tmp_path, add_operator)[0],
            calib=signs_calib,
            output=tmp_path / "out",
            progress=lambda items, description, total=None: steps.append(description) or items,
        )
    assert steps == ["Loading changed.onnx"] and not list((tmp_path / "out").iterdir())


def test_a_gpu_gets_no_float16_file_that_would_overflow(tmp_path):
    def amplify(graph):
        stem = convolutions(graph)[0]
        set_constant(stem, 2, constant(stem, 2) + np.float32(1e5))

    with pytest.raises(EdgedetError, match=r"float16.*fp32"):
        export(changed_model(tmp_path, amplify)[0], device="jetson-nano", output=tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_bad_requests(signs_files, signs_calib, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "taken" / "signs-fp32.onnx").mkdir(parents=True)
    (tmp_path / "cut.onnx").write_bytes(SIGNS_MODEL.read_bytes()[:5000])
    (tmp_path / "cut.mp4").write_bytes(b"\0" * 100)
    bare = onnx.load(SIGNS_MODEL)
    bare.ClearField("metadata_props")
    onnx.save(bare, tmp_path / "bare.onnx")
    for options, message in [
        ({"precision": "int8"}, "--calib"),
        ({"calib": tmp_path / "empty"}, "holds no images"),
        ({"calib": tmp_path / "cut.mp4"}, "cannot be read as a video"),
        ({"size": 600}, "stride, 32. Use 576 or 608"),
        ({"size": 64_000}, "over the limit"),
        ({"formats": ["coreml"]}, "Choose formats"),
        ({"labels": ["one"]}, "1 labels were given for 4"),
        ({"labels": tmp_path / "labels.txt"}, "list of class names"),
        ({"labels": dict(zip((1, 2, 3, 4), "abcd"))}, "every id from 0"),
        ({"output": tmp_path / "cut.mp4"}, "is a file"),
        ({"output": tmp_path / "taken", "force": True}, "is a folder"),
        ({"head": "nms-free"}, "does not hold"),
        ({"calib": ""}, "is empty"),
        ({"class_map": {"a": "b"}}, "labelled --val"),
        ({"max_drop": -1}, "0 or more"),
        ({"calib": signs_calib, "keep_float": "nothing*"}, "matches no layer"),
        ({"calib": signs_calib, "keep_float": "*"}, "under the floor of 80%"),
        ({"model": tmp_path / "absent.pt"}, "no model file"),
        ({"model": tmp_path / "cut.onnx"}, "not a readable ONNX file"),
        ({"model": tmp_path / "bare.onnx"}, "preprocessing is unknown"),
        ({"model": signs_files["onnx", "fp32"]}, "already an edgedet export"),
    ]:
        with pytest.raises(EdgedetError, match=message):
            export(**{"model": SIGNS_MODEL, "output": tmp_path / "out", **options})
    assert not (tmp_path / "out").exists()
