"""Where a second stage starts: one of our runs, or a public MAE in the format of `transformers`."""

import hashlib
import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.data.preprocessing import Preprocessing
from pmae.errors import PmaeError
from pmae.model import sincos_positions
from pmae.results.run import Run

FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
SETTINGS = {
    "image_size": "image_size",
    "patch_size": "patch_size",
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "decoder_width": "decoder_hidden_size",
    "decoder_depth": "decoder_num_hidden_layers",
    "decoder_heads": "decoder_num_attention_heads",
    "normalise_target": "norm_pix_loss",
}
# Parts of a weight's name: theirs, and ours. They are replaced in this order.
NAMES = {
    "vit.embeddings.position_embeddings": "encoder.pos_embed",
    "vit.embeddings.patch_embeddings.projection": "encoder.patch_embed.proj",
    "vit.embeddings": "encoder",
    "vit.encoder.layer": "encoder.blocks",
    "vit.layernorm": "encoder.norm",
    "decoder_layers": "blocks",
    "decoder_encoder.layer": "blocks",  # as transformers 5 saves them
    "decoder_embed": "embed",
    "decoder_norm": "norm",
    "decoder_pred": "predict",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "attention.attention": "attn",
    "attention.output.dense": "attn.proj",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
}


def _renamed(theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Our names for the weights. timm keeps a layer's query, key and value in one matrix."""
    weights = {}
    for name, weight in theirs.items():
        for old, new in NAMES.items():
            name = name.replace(old, new)
        weights[name] = weight.float()
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    return weights


def _preprocessing(folder: Path, model: dict[str, Any], images: dict[str, Any]) -> Preprocessing:
    """That of its image processor, for pixels from 0 to 1."""
    channels, scale = model["num_channels"], list[list[float]]()
    factor = images.get("rescale_factor", 1 / 255) if images.get("do_rescale", True) else 1
    for name, neutral in (("image_mean", 0), ("image_std", 1)):
        values = np.ravel(images[name] if images.get("do_normalize", True) else neutral)
        if len(values) != channels and len(set(values)) > 1:
            raise PmaeError(
                f"{folder}: its {name} has {len(values)} values for {channels} channels."
            )
        scale.append((np.resize(values, channels) / (255 * factor)).round(9).tolist())
    crop = bool(images.get("do_center_crop"))
    return Preprocessing(model["image_size"], channels, scale[0], scale[1], crop=crop)


class Imported(Run):
    """A `ViTMAEForPreTraining` folder, read as if it were a run's checkpoint.

    Our layer norms keep the ε of the original MAE, 1e-6, where `transformers` has 1e-12.
    """

    def _read(self) -> Checkpoint:
        theirs, images = (json.loads((self.folder / name).read_bytes()) for name in FILES[:2])
        if (theirs.get("model_type"), theirs.get("hidden_act")) != ("vit_mae", "gelu"):
            raise PmaeError(f"{self.folder} holds no MAE like facebook/vit-mae-base. Give one.")
        for prefix in ("", "decoder_"):
            if theirs[f"{prefix}intermediate_size"] != 4 * theirs[f"{prefix}hidden_size"]:
                raise PmaeError(
                    f"{self.folder}: pmae needs {prefix}intermediate_size to be 4 times "
                    f"{prefix}hidden_size. Give another model."
                )
        if not theirs.get("qkv_bias", True):
            raise PmaeError(f"{self.folder}: pmae needs qkv_bias to be true. Give another model.")
        settings = {ours: theirs[name] for ours, name in SETTINGS.items()}
        config = Config(preset="paper", masking="patch", **settings)
        content = (self.folder / FILES[2]).read_bytes()
        weights = _renamed(safetensors.torch.load(content))
        positions = weights.pop("decoder.decoder_pos_embed")
        if not positions.allclose(sincos_positions(config.grid, config.decoder_width), atol=1e-3):
            raise PmaeError(f"{self.folder} has other position codes than MAE's. Give another.")
        preprocessing = _preprocessing(self.folder, theirs, images)
        header: dict[str, Any] = {
            "keys": {"training": hashlib.sha256(content).hexdigest()[:16]},
            "step": 0,
            "config": config.as_dict(),
            "preprocessing": preprocessing.as_dict(),
        }
        tensors = {f"weights/model.{name}": weight for name, weight in weights.items()}
        return Checkpoint(self.folder / FILES[2], header, tensors)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        try:
            return self._read()
        except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
            raise PmaeError(
                f"Cannot start from {self.folder} ({type(error).__name__}: {error}). It needs "
                f"{', '.join(FILES)}, as ViTMAEForPreTraining and its image processor save them."
            ) from error


def open_start(name: str) -> Run:
    """A folder, or `OWNER/MODEL` on the Hugging Face Hub where there is no folder `OWNER`."""
    path = Path(name).expanduser()
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.parent.exists():
        try:
            return Imported(huggingface_hub.snapshot_download(name, allow_patterns=list(FILES)))
        except (OSError, ValueError) as error:
            raise PmaeError(
                f"init_from {name} is not a folder, and the Hugging Face Hub did not give a model "
                f"of that name ({type(error).__name__}). Give a run, or a folder with {FILES[2]}."
            ) from error
    run = Run(path)
    return (
        Imported(path) if (path / FILES[0]).exists() and not run.checkpoint_path.exists() else run
    )
