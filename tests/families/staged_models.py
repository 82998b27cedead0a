"""Tiny untrained models of several stages."""

import torch
import transformers
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNConvFCHead, FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign

from tests.families import torch_models, transformer_models


def _two_stage(kind, box_head, **more):
    detector = kind(
        torch_models.pyramid(),
        min_size=64,
        max_size=96,
        rpn_anchor_generator=AnchorGenerator(((16, 20), (32, 40), (64, 80)), ((0.5, 2.0),) * 3),
        rpn_pre_nms_top_n_test=200,
        rpn_post_nms_top_n_test=131,
        box_roi_pool=MultiScaleRoIAlign(["0", "1"], 3, 2, canonical_scale=40),
        box_head=box_head,
        box_predictor=FastRCNNPredictor(32, 4),
        **more,
    )
    return {"model": enlivened(detector)}


def enlivened(detector):
    def spread(layer, inputs):
        hooks.pop(layer).remove()
        layer.weight *= 0.5 / layer.forward(*inputs).std(0).mean()
        layer.bias += 0.5 - layer.forward(*inputs).mean(0)
        if layer is detector.roi_heads.box_predictor.cls_score:
            layer.bias[0] += 1.5

    linear = [layer for layer in detector.modules() if isinstance(layer, nn.Linear)]
    hooks = {layer: layer.register_forward_pre_hook(spread) for layer in linear}
    heads = {"cls_logits": (0, 1), "bbox_pred": (0, 0.1), "mask_fcn_logits": (1, 1)}
    return torch_models.enliven(detector, lambda images: detector(list(images)), (96, 144), heads)


def faster_rcnn(folder):
    torch.manual_seed(0)
    return _two_stage(detection.FasterRCNN, TwoMLPHead(32 * 3 * 3, 32))


def mask_rcnn(folder):
    """With the convolutional box head of torchvision's second version."""
    torch.manual_seed(0)
    return _two_stage(
        detection.MaskRCNN,
        FastRCNNConvFCHead((32, 3, 3), [16], [32], nn.BatchNorm2d),
        mask_roi_pool=MultiScaleRoIAlign(["0", "1"], 6, 2, canonical_scale=40),
        mask_head=MaskRCNNHeads(32, [16], 1),
        mask_predictor=MaskRCNNPredictor(16, 16, 4),
    )


def _saved(folder, model, processor):
    def run(image):
        model(
            processor(image, return_tensors="pt").pixel_values, input_boxes=torch.tensor([[[9.0, 9, 50, 40]]])
        )

    transformer_models.enliven(model, run, {"iou_prediction": 0.1})
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if "rel_pos" in name or "pos_embed" in name:
                tensor *= 0.2
            elif "upscale_conv" in name:
                tensor *= 0.3
    model.save_pretrained(folder / "model")
    processor.save_pretrained(folder / "model")
    return {"model": folder / "model"}


_PROMPTS = {"hidden_size": 32, "image_size": 128, "patch_size": 16}
_DECODER = {"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 16}


def sam(folder):
    torch.manual_seed(0)
    vision = {
        "hidden_size": 96,
        "output_channels": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "image_size": 128,
        "window_size": 3,
        "global_attn_indexes": [1],
        "num_pos_feats": 16,
    }
    config = transformers.SamConfig(
        vision_config=vision, prompt_encoder_config=_PROMPTS, mask_decoder_config=_DECODER
    )
    processor = transformers.SamImageProcessor(
        size={"longest_edge": 128}, pad_size={"height": 128, "width": 128}
    )
    return _saved(folder, transformers.SamModel(config), processor)


def sam_2(folder):
    torch.manual_seed(0)
    backbone = transformers.Sam2HieraDetConfig(
        hidden_size=16,
        image_size=[128, 128],
        blocks_per_stage=[1, 1, 2, 1],
        embed_dim_per_stage=[16, 32, 64, 128],
        window_size_per_stage=[4, 2, 6, 3],
        global_attention_blocks=[3],
    )
    vision = transformers.Sam2VisionConfig(
        backbone_config=backbone,
        backbone_channel_list=[128, 64, 32, 16],
        backbone_feature_sizes=[[32, 32], [16, 16], [8, 8]],
        fpn_hidden_size=32,
    )
    config = transformers.Sam2Config(
        vision_config=vision, prompt_encoder_config=_PROMPTS, mask_decoder_config=_DECODER
    )
    processor = transformers.Sam2ImageProcessor(size={"height": 128, "width": 128})
    return _saved(folder, transformers.Sam2Model(config), processor)
