"""Weights as training scripts save them, for the models that are built by name."""

import pytest
import torch
from torchvision.models import MobileNet_V3_Large_Weights, detection, mobilenet_v3_large

from edgedet.export.sources import Request, torchvision_detector
from edgedet.export.sources.state_dict import read_state_dict


@pytest.mark.parametrize("as_zip", [True, False])
@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.module.", "model._orig_mod.", "model.model."])
def test_wrappers_and_torchs_older_format(prefix, as_zip, tmp_path):
    state = {f"{prefix}{key}": tensor for key, tensor in torch.nn.Linear(2, 3).state_dict().items()}
    torch.save({"state_dict": state}, tmp_path / "a.pth", _use_new_zipfile_serialization=as_zip)
    assert list(read_state_dict("net", tmp_path / "a.pth", trust=False)) == ["weight", "bias"]


def test_an_ssdlite_that_started_from_imagenet_is_built_with_its_wider_tail(tmp_path, monkeypatch):
    imagenet = mobilenet_v3_large().state_dict()
    monkeypatch.setattr(MobileNet_V3_Large_Weights, "get_state_dict", lambda *_, **__: imagenet)
    trained = detection.ssdlite320_mobilenet_v3_large(num_classes=3)
    torch.save(trained.state_dict(), tmp_path / "a.pth")
    monkeypatch.setattr(torchvision_detector, "from_module", lambda module, *_: module)
    built = torchvision_detector.from_name(
        "ssdlite320_mobilenet_v3_large", Request(weights=tmp_path / "a.pth")
    )
    assert repr(built).replace("momentum=0.1", "momentum=0.03") == repr(trained)
    torch.testing.assert_close(built.state_dict(), trained.state_dict())
