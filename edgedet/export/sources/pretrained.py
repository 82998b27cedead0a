"""Read a transformers model from a folder or the Hugging Face Hub, and fetch or run nothing else."""

from __future__ import annotations

from contextlib import contextmanager
from pathlib import Path
from typing import Any, Collection, Iterator, Mapping

import numpy as np

from edgedet.errors import EdgedetError, ModelError
from edgedet.extras import require
from edgedet.runtime.normalization import Normalization

hub = require("huggingface_hub", "transformers")
transformers = require("transformers", "transformers")

_NAMES_SHOWN = 3


def read_pretrained(name: str, loaders: Mapping[str, str], trust: bool) -> tuple[Any, Any]:
    """The model in float32, and its image processor. `name` is a folder, or else a name on the Hub.

    `loaders` names the class of transformers that loads each type of model.
    """
    folder = Path(name).expanduser()
    on_hub = not folder.is_dir()
    # The settings come first, so that a model of another kind is refused before its weights are fetched.
    folder = _download(name, "*.json") if on_hub else folder
    with _reading(name):
        config = _read_config(name, folder, loaders)
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    if on_hub:
        _download(name, "model*.safetensors")
    if not any(folder.glob("model*.safetensors")):
        if not trust:
            raise ModelError(
                f"'{name}' has no model.safetensors. If its weights are a pickle (pytorch_model.bin) "
                "from someone you trust, pass --trust."
            )
        if on_hub:
            _download(name, "pytorch_model*.bin")
    with _reading(name):
        detector, loading = getattr(transformers, loaders[config.model_type]).from_pretrained(
            folder,
            config=config,
            dtype="float32",
            attn_implementation="eager",
            use_safetensors=None if trust else True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    # transformers would fill these with random numbers, and carry on.
    if absent := sorted({*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])}):
        raise ModelError(
            f"The weights of '{name}' do not fit its config.json: {len(absent)} tensors are missing or of another "
            f"shape, such as {', '.join(absent[:_NAMES_SHOWN])}. Pass a trained detector, as save_pretrained wrote it."
        )
    return detector.eval().requires_grad_(False), processor


def normalization_of(name: str, processor: Any) -> Normalization:
    scale = processor.rescale_factor if processor.do_rescale else 1
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    try:
        return Normalization(np.divide(mean, scale).tolist(), np.divide(std, scale).tolist())
    except (TypeError, ValueError) as error:
        raise impossible_processor(name) from error


def impossible_processor(name: str) -> ModelError:
    return ModelError(
        f"The image processor of '{name}' has an impossible mean, deviation, scale or size. "
        "Check preprocessor_config.json."
    )


def origin_of(name: str) -> dict[str, Any]:
    return {"model": Path(name).name, "framework": f"transformers {transformers.__version__}"}


def _download(name: str, pattern: str) -> Path:
    try:
        return Path(hub.snapshot_download(name, allow_patterns=pattern))
    except Exception as error:  # The Hub's client, its HTTP library and the disk each raise their own kinds.
        raise ModelError(
            f"'{name}' is no file or folder, and cannot be fetched from the Hugging Face Hub "
            f"({_first_line(error)}). Check the name and the connection."
        ) from error


def _read_config(name: str, folder: Path, model_types: Collection[str]) -> Any:
    for file in ("config.json", "preprocessor_config.json"):
        if not (folder / file).is_file():
            raise ModelError(
                f"'{name}' has no {file}. Pass a model file, or a folder to which save_pretrained wrote both "
                "a transformers model and its image processor."
            )
    settings, _ = transformers.PreTrainedConfig.get_config_dict(folder)
    if settings.get("model_type") == "sam2_video":
        # As SAM 2 is published. Its image model is the same weights without the memory of earlier frames.
        settings["model_type"] = "sam2"
    if settings.get("model_type") not in model_types:
        raise ModelError(
            f"'{name}' is a model of the type {settings.get('model_type')!r}, which edgedet does not export. "
            f"Pass one of these: {', '.join(model_types)}."
        )
    if any(kind.endswith("Segmentation") for kind in settings.get("architectures") or ()):
        raise ModelError(
            f"'{name}' has a panoptic head, which edgedet does not export. Pass a detection model."
        )
    if settings.get("use_timm_backbone") and settings.get("backbone_kwargs"):
        # As transformers 4 saved it. Version 5 would ask the Hub whether the backbone's name is a repository.
        backbone = {"backbone": settings.pop("backbone"), **settings.pop("backbone_kwargs")}
        settings["backbone_config"] = {"model_type": "timm_backbone", **backbone}
    return transformers.AutoConfig.for_model(**settings)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Offline, since a config can name further downloads; and without transformers' own reports."""
    logging = transformers.logging
    offline, verbosity, bars = (
        hub.constants.HF_HUB_OFFLINE,
        logging.get_verbosity(),
        logging.is_progress_bar_enabled(),
    )
    hub.constants.HF_HUB_OFFLINE = True
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except EdgedetError:
        raise
    except Exception as error:  # Whatever the files' readers and the model's constructor raise.
        raise ModelError(
            f"transformers cannot load '{name}' ({_first_line(error)}). Save it again with save_pretrained."
        ) from error
    finally:
        hub.constants.HF_HUB_OFFLINE = offline
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
