"""Tiny untrained transformers detectors, saved as users save theirs."""

import torch
import transformers
from torch import nn

from edgedet.demo.scenes import draw_scene
from tests.families.torch_models import LABELS

_KEEPS_SHAPE, _STRETCHES = {"shortest_edge": 96, "longest_edge": 192}, {"height": 64, "width": 96}
_CLASSES = {"id2label": dict(enumerate(LABELS))}
_BLOCKS = {
    **_CLASSES,
    "d_model": 32,
    "num_queries": 30,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}
_RESNET = {"embedding_size": 16, "hidden_sizes": [16, 24, 32, 32], "depths": [1] * 4, "layer_type": "basic"}
_HYBRID = {
    **_BLOCKS,
    # Most of the 126 cells: untrained scores lie so close that rounding changes which few are the best.
    "num_queries": 100,
    "encoder_hidden_dim": 32,
    "encoder_in_channels": [24, 32, 32],
    "decoder_in_channels": [32] * 3,
}


def enliven(network, run, spreads):
    """Gives each layer in turn random weights and a set spread. `spreads` maps a part of a name to another one."""
    torch.manual_seed(0)
    names = {
        layer: name for name, layer in network.named_modules() if isinstance(layer, (nn.Conv2d, nn.Linear))
    }

    def rescale(layer, inputs, output):
        hooks.pop(layer).remove()
        spread = next((wanted for part, wanted in spreads.items() if part in names[layer]), 0.5)
        layer.weight *= spread / output.std(correction=int(output.numel() > 1)).clamp(min=1e-6)
        if "class" in names[layer] or "lqe" in names[layer]:
            layer.bias -= layer.forward(*inputs).flatten(0, -2).mean(0)
        return layer.forward(*inputs)

    hooks = {layer: layer.register_forward_hook(rescale) for layer in names}
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.ndim > 1 or "token" in name:
                parameter.normal_()
        for layer in names:
            if layer.bias is not None:
                layer.bias.normal_(std=0.1)
        network.eval()
        run(draw_scene(0, (96, 144)).image)
    for hook in hooks.values():
        hook.remove()
    return network


def _saved(folder, config, processor, box_spread=0.3):
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(config)
    spreads = {"class": 1.0, "score_head": 1.0, "bbox": box_spread}
    enliven(model, lambda image: model(processor(image, return_tensors="pt").pixel_values), spreads)
    model.save_pretrained(folder / "model")
    processor.save_pretrained(folder / "model")
    return {"model": folder / "model"}


def detr(folder):
    backbone = transformers.ResNetConfig(**_RESNET, out_indices=[3])
    config = transformers.DetrConfig(backbone_config=backbone, **_BLOCKS)
    return _saved(folder, config, transformers.DetrImageProcessor(size=_KEEPS_SHAPE))


def deformable_detr(folder):
    backbone = transformers.ResNetConfig(**_RESNET, out_indices=[2, 3])
    config = transformers.DeformableDetrConfig(
        backbone_config=backbone, num_feature_levels=3, **{**_BLOCKS, "d_model": 64, "encoder_ffn_dim": 512}
    )
    return _saved(folder, config, transformers.DeformableDetrImageProcessor(size=_KEEPS_SHAPE))


def rt_detr(folder):
    backbone = transformers.RTDetrResNetConfig(
        **{**_RESNET, "embedding_size": 64, "hidden_sizes": [64, 24, 32, 32]}, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(backbone_config=backbone, **_HYBRID)
    # Its boxes start a few pixels wide, and a large random step would shrink them to nothing.
    return _saved(folder, config, transformers.RTDetrImageProcessor(size=_STRETCHES), box_spread=0.05)


def d_fine(folder):
    backbone = transformers.HGNetV2Config(
        stem_channels=[3, 96, 96],
        stage_in_channels=[96, 16, 24, 32],
        stage_mid_channels=[16] * 4,
        stage_out_channels=_RESNET["hidden_sizes"],
        hidden_sizes=_RESNET["hidden_sizes"],
        stage_num_blocks=[1] * 4,
        stage_numb_of_layers=[1] * 4,
        use_learnable_affine_block=True,
        out_indices=[2, 3, 4],
    )
    config = transformers.DFineConfig(backbone_config=backbone, depth_mult=0.34, **_HYBRID)
    return _saved(folder, config, transformers.RTDetrImageProcessor(size=_STRETCHES))


def yolos(folder):
    config = transformers.YolosConfig(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=768,
        image_size=[64, 96],
        num_detection_tokens=12,
        **_CLASSES,
    )
    return _saved(folder, config, transformers.YolosImageProcessor(size=_KEEPS_SHAPE))
