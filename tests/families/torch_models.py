"""Untrained torch detectors, set up so that every layer is alive and the heads detect things."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision.models import detection, resnet
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d

from edgedet.demo.scenes import draw_scene

LABELS = ["first", "second", "third"]
PIXELS = {
    "labels": LABELS,
    "size": [64, 96],
    "fit": "letterbox",
    "color": "bgr",
    "mean": [104, 114, 120],
    "std": [74, 70, 71],
}


def enliven(network, run, size, heads):
    """Sets each convolution's spread on some scenes. `heads` maps a part of a name to (mean, spread)."""
    torch.manual_seed(0)
    done, hooks = set(), []

    def rescale(conv, inputs, output):
        if conv in done:
            return output
        done.add(conv)
        mean, spread = next((wanted for part, wanted in heads.items() if part in names[conv]), (0.3, 0.5))
        gain = spread / (output - output.mean((0, 2, 3), keepdim=True)).std().clamp(min=1e-6)
        conv.weight *= gain
        if conv.bias is not None:
            conv.bias.copy_(conv.bias * gain + mean - output.mean((0, 2, 3)) * gain)
        return conv.forward(*inputs)

    def measure(norm, inputs):
        norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
        norm.running_var.copy_(inputs[0].var((0, 2, 3)) + 0.01)

    names = {module: name for name, module in network.named_modules() if isinstance(module, nn.Conv2d)}
    for module in network.modules():
        if isinstance(module, (nn.BatchNorm2d, FrozenBatchNorm2d)):
            module.bias.data.uniform_(0.5, 1)
            module.weight.data.uniform_(0.2, 0.4)
            hooks.append(module.register_forward_pre_hook(measure))
    for conv in names:
        nn.init.normal_(conv.weight, std=0.1)
        hooks.append(conv.register_forward_hook(rescale))
    images = (
        torch.tensor(np.stack([draw_scene(seed, size).image for seed in range(4)])).permute(0, 3, 1, 2) / 255
    )
    with torch.no_grad():
        network.eval()
        run(images)
    for hook in hooks:
        hook.remove()
    return network


def block(inputs, outputs, stride=1, activation=nn.ReLU):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), activation())


def trunk(activation=nn.ReLU, inputs=3):
    return nn.Sequential(
        block(inputs, 8, 2, activation), block(8, 16, 2, activation), block(16, 16, 1, activation)
    )


def _lively_detector(detector, size, scores, boxes=(0, 0.2)):
    heads = {
        "classification_head.module_list": scores,
        "cls_logits": scores,
        "regression_head.module_list": boxes,
        "bbox_reg": boxes,
        # A squeeze-excite gate has one cell, so four scenes say little of its spread. Set as wide as the others,
        # it drives whole maps on another scene past all that the test's four calibration images show.
        ".fc2": (1, 0.05),
    }
    return enliven(detector, lambda images: detector(list(images)), size, heads)


class _SsdBackbone(nn.Module):
    """Like SSD300's VGG, it normalises its first map's length."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Sequential(trunk(), nn.MaxPool2d(2, ceil_mode=True)), block(16, 16, 2)
        self.gain = nn.Parameter(torch.full((1, 16, 1, 1), 4.0))

    def forward(self, images):
        first = self.first(images)
        return {"0": self.gain * functional.normalize(first), "1": self.second(first)}


def ssd(folder):
    detector = detection.ssd.SSD(
        _SsdBackbone(), DefaultBoxGenerator([[2], [2, 3]], steps=[8, 16]), (92, 60), 4
    )
    return {"model": _lively_detector(detector, (96, 144), (0, 0.5), (0, 1))}


def ssdlite(folder):
    detector = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=8)
    torch.save({"model": _lively_detector(detector, (96, 144), (0, 0.5)).state_dict()}, folder / "lite.pth")
    return {"model": "torchvision:ssdlite320_mobilenet_v3_large", "weights": folder / "lite.pth"}


def pyramid():
    body = resnet.ResNet(resnet.BasicBlock, [1] * 4, norm_layer=FrozenBatchNorm2d)
    body.layer3 = block(64, 32, 2)
    body.layer1 = nn.Identity()
    body.layer2 = resnet.BasicBlock(64, 64, 2, nn.Conv2d(64, 64, 1, 2), norm_layer=FrozenBatchNorm2d)
    return BackboneWithFPN(body, {"layer2": "0", "layer3": "1"}, [64, 32], 32)


def retinanet(folder):
    anchors = AnchorGenerator(((16, 20), (32, 40), (64, 80)), ((0.5, 2.0),) * 3)
    detector = detection.RetinaNet(pyramid(), 3, min_size=64, max_size=96, anchor_generator=anchors)
    return {"model": _lively_detector(detector, (96, 144), (-2.5, 0.8))}


def fcos(folder):
    anchors = AnchorGenerator(((8,), (16,), (32,)), ((1.0,),) * 3)
    detector = detection.FCOS(pyramid(), 3, min_size=64, max_size=96, anchor_generator=anchors)
    return {"model": _lively_detector(detector, (96, 144), (-3.5, 1), (1.5, 0.3))}


def efficientdet(folder):
    import effdet

    config = effdet.get_efficientdet_config("tf_efficientdet_d0")
    config.num_classes, config.image_size = 3, (128, 256)
    network = effdet.EfficientDet(config, pretrained_backbone=False)
    heads = {"class_net.predict.conv_pw": (-2.7, 0.5), "box_net.predict.conv_pw": (0, 0.1)}
    enliven(network, lambda images: network((images - 0.45) / 0.225), (128, 256), heads)
    torch.save(network.state_dict(), folder / "d0.pth")
    return {"model": "effdet:tf_efficientdet_d0", "weights": folder / "d0.pth", "size": (128, 256)}


class _CenterNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(
            trunk(), block(16, 16, 2), nn.ConvTranspose2d(16, 16, 2, 2), nn.ReLU(), block(16, 16)
        )
        self.hm, self.wh, self.reg = (nn.Conv2d(16, channels, 1) for channels in (3, 2, 2))

    def forward(self, images):
        x = self.trunk(images)
        return [{"hm": self.hm(x).sigmoid().clamp(1e-4, 1 - 1e-4), "wh": self.wh(x), "reg": self.reg(x)}]


def _lively(network, heads):
    return enliven(network, lambda images: network((images - 0.45) / 0.28), (64, 96), heads)


def centernet(folder):
    level = {"scores": "0.hm", "boxes": ["0.reg", "0.wh"], "offset": 0, "anchors": [[4, 4]]}
    decoder = {
        "kind": "anchors",
        "centre": "cell",
        "size": "linear",
        "peaks": True,
        "multi_label": True,
        "levels": [level],
    }
    network = _lively(_CenterNet(), {"hm": (-2, 1), "wh": (8, 1), "reg": (0.5, 0.1)})
    return {"model": network, "description": {**PIXELS, "nms": False, "decoder": decoder}}


class _CornerNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = trunk()
        self.heat, self.shift, self.tag = (
            nn.ModuleList(nn.Conv2d(16, width, 1) for _ in "12") for width in (3, 2, 1)
        )

    def forward(self, images):
        x, maps = self.trunk(images), []
        for index, (down, across) in enumerate(
            [((0, 0, 0, 15), (0, 23, 0, 0)), ((0, 0, 15, 0), (23, 0, 0, 0))]
        ):
            pooled = functional.max_pool2d(functional.pad(x, down), (16, 1), 1)
            pooled = pooled + functional.max_pool2d(functional.pad(x, across), (1, 24), 1)
            maps += [head[index](x + 0.1 * pooled) for head in (self.heat, self.shift, self.tag)]
        return maps


def cornernet(folder):
    levels = [{"scores": first, "shifts": first + 1, "embeddings": first + 2} for first in (0, 3)]
    network = _lively(_CornerNet(), {"heat": (-2, 1.5), "shift": (0.5, 0.1), "tag": (0, 0.1)})
    return {
        "model": network,
        "description": {**PIXELS, "decoder": {"kind": "corners", "top_k": 20, "levels": levels}},
    }
