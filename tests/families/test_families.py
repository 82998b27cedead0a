"""Every family through the whole export, whose verification compares each file with the source's own detections."""

import re

import onnx
import pytest

from edgedet import Detector, EdgedetError
from edgedet.data import load_dataset
from edgedet.export import export
from edgedet.runtime.images import find_images
from edgedet.validate import validate
from tests.engines import outside_xnnpack
from tests.families import onnx_models, torch_models
from tests.families.support import FORMATS, PAGE, REAL, SMALL, current_page

_LARGE = ("torchvision SSDLite", "EfficientDet", "transformers Deformable DETR", "transformers D-FINE")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in _LARGE)) for name in SMALL]
)
def test_small_models_in_float_and_int8(name, scenes, tmp_path):
    options = {**SMALL[name].build(tmp_path), "formats": FORMATS, "output": tmp_path / "out"}
    for file in export(**options, val=scenes):
        assert file.verification.method == "detections" and file.verification.agreement >= 0.99
        assert sum(len(Detector(file.path)(image)) for image in find_images(scenes)) >= 10
    # Untrained weights have no accuracy to keep: this shows that INT8 converts, runs and finds the same things.
    for file in export(**options, calib=scenes, max_drop=100):
        assert file.int8_share > 0.9 and file.verification.agreement > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_weights_find_labelled_objects_and_keep_the_budget(name, assets, tmp_path):
    photos = assets / "data" / "coco128"
    options = {
        "family": REAL[name].family,
        "labels": load_dataset(photos).names,
        "formats": FORMATS,
        "output": tmp_path,
    }
    floats = export(assets / "models" / REAL[name].file, calib=photos, precision="fp32", **options)
    integers = export(assets / "models" / REAL[name].file, calib=photos, **options)
    assert validate(floats[0].path, photos).to_dict()["results"][0]["map50"] > 0.3
    assert all(file.verification.drop.points <= 1 and file.int8_share >= 0.8 for file in integers)
    assert outside_xnnpack(integers[1].path) == []


def test_a_model_with_its_own_nms_becomes_a_static_graph_without_it(tmp_path):
    (file,) = export(**torch_models.ssd(tmp_path), formats="onnx", output=tmp_path)
    graph = onnx.load(file.path).graph
    assert not {node.op_type for node in graph.node} & {"NonMaxSuppression", "NonZero", "TopK", "If", "Loop"}
    for tensor in (*graph.input, *graph.output):
        assert min(side.dim_value for side in tensor.type.tensor_type.shape.dim) > 0


def test_the_support_table_is_current():
    assert PAGE.read_text() == current_page(), "run: python -m tests.families.support"


def test_the_own_model_example_runs(scenes, tmp_path, monkeypatch):
    section = PAGE.read_text().partition("## Your own model")[2]
    code, keys = (
        re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1] for language in ("python", "toml")
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").symlink_to(scenes)
    (tmp_path / "tiny.toml").write_text(keys)
    names = {}
    exec(code, names)
    assert [file.verification.method for file in names["files"]] == ["detections"] * 3
    (from_file,) = export(names["model"], description="tiny.toml", formats="onnx", output="again")
    assert Detector(from_file.path).manifest.decoder == Detector(names["files"][0].path).manifest.decoder
    assert names["model"].training


def test_another_description_is_another_export(scenes, tmp_path):
    options = {
        **onnx_models.described(tmp_path),
        "formats": "onnx",
        "val": scenes,
        "output": tmp_path / "out",
    }
    export(**options)
    export(**options)
    options["description"].write_text(options["description"].read_text().replace("cxcywh", "cycxhw"))
    with pytest.raises(EdgedetError, match=r"other options \(description\)"):
        export(**options)
    assert export(**options, force=True)[0].verification.agreement >= 0.99


def test_requests_that_would_need_a_guess(tmp_path):
    own = torch_models.centernet(tmp_path)
    keys, bare = own["description"], onnx_models.yolov7(tmp_path)["model"]
    for options, message in [
        ({"description": None}, "Pass a description"),
        ({"description": {key: keys[key] for key in keys if key != "color"}}, "lacks color"),
        ({"description": {**keys, "colour": "rgb"}}, "'colour' is none of the keys"),
        ({"description": {**keys, "decoder": {**keys["decoder"], "peaks": "false"}}}, "without quotes"),
        ({"description": {**keys, "labels": ["one"]}}, "does not fit 1 labels"),
        (
            {"description": {**keys, "decoder": {"kind": "decoded", "boxes": "absent"}}},
            "no output 'absent', only 0.hm",
        ),
        ({"model": bare, "description": None}, "--family"),
        ({"model": bare, "description": None, "family": "yolox"}, "does not end in YOLOX's"),
        ({"model": "torchvision:fcos_resnet50_fpn", "description": None}, "--weights"),
        ({"model": "torchvision:resnet18", "description": None}, "Choose among"),
    ]:
        with pytest.raises(EdgedetError, match=message):
            export(**{**own, "output": tmp_path / "out", **options})
