"""`export`: a folder with the encoder for plain timm, the whole classifier, and a card."""

import dataclasses
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from pmae.config import Config
from pmae.console import say
from pmae.data.preprocessing import Preprocessing
from pmae.device import default_modes
from pmae.errors import PmaeError
from pmae.files import json_bytes
from pmae.model import TIMM_POOLING, encoder_arguments
from pmae.outputs import CLASSIFIER, check, remove, writing
from pmae.results.card import card, lacking
from pmae.results.classifiers import choose
from pmae.results.programs import classifier_program
from pmae.results.records import Record
from pmae.results.run import PathLike, Run
from pmae.results.summary import token_pooling
from pmae.scoring.public import seen
from pmae.settings import parse_flag

FORMAT_VERSION = 1
ARCHITECTURE = "vit_tiny_patch16_224"  # any plain ViT would do: `model_args` sets its shape
WEIGHTS, CONFIG, CARD = FILES = "model.safetensors", "config.json", "README.md"
WHOLE, PROGRAM = "classifier.pt2", "encoder.pt2"


def why_not_timm(preprocessing: Preprocessing) -> str | None:
    if preprocessing.per_channel:
        return None
    return (
        "it normalises each pixel coordinate by its own mean and deviation (normalise='pixel', as "
        "in the released preset), and timm's transform has one of each for a channel"
    )


def our_recipe(config: Config, channels: int, pooling: str, classes: int = 0) -> dict[str, Any]:
    shape = {"global_pool": TIMM_POOLING[pooling], "num_classes": classes}
    arguments = encoder_arguments(config, channels) | shape
    described = {"architecture": ARCHITECTURE, "num_features": config.width, **shape}
    layers = {"first_conv": "patch_embed.proj", "classifier": "head", "fixed_input_size": True}
    return described | {"model_args": arguments, "pretrained_cfg": layers}


def timm_files(
    model: nn.Module, recipe: dict[str, Any], view: Preprocessing, record: Record
) -> dict[str, bytes]:
    """A model with a classifier's head takes its label names from `record`."""
    classes = recipe["model_args"]["num_classes"]
    description = recipe | {
        "num_classes": classes,
        **({"label_names": record["data"]["classes"]} if classes else {}),
        "pretrained_cfg": recipe.get("pretrained_cfg", {})
        | {
            "input_size": [view.channels, view.size, view.size],
            "interpolation": "bicubic",
            "crop_pct": 1.0,
            "crop_mode": "center" if view.crop else "squash",
            "mean": view.mean,
            "std": view.std,
            "num_classes": classes,
        },
        "pmae": {"format_version": FORMAT_VERSION, **record["keys"], "levels": view.levels},
    }
    weights = {name: w.cpu().contiguous().clone() for name, w in model.state_dict().items()}
    return {
        WEIGHTS: safetensors.torch.save(weights, {"format": "pt"}),
        CONFIG: json_bytes(description),
    }


def write_folder(
    folder: Path, files: dict[str, bytes], text: str, overwrite: bool | None = None
) -> None:
    files = files | {CARD: text.encode(errors="replace")}
    with writing(folder, files, "model", overwrite) as scratches:
        for scratch, content in zip(scratches, files.values(), strict=True):
            scratch.write_bytes(content)


@default_modes()
def export(
    run: PathLike,
    out: PathLike,
    overwrite: bool = False,
    classifier: str | None = None,
    source: PathLike | None = None,
) -> Path:
    """Write the folder that `timm.create_model("local-dir:OUT", pretrained=True)` loads.

    Its `classifier.pt2` is the classifier that `predict` would use, or the one that `classifier`
    and `source` name as they do there.
    """
    run, folder, overwrite = Run(run), Path(out).expanduser(), parse_flag("overwrite", overwrite)
    record, view, encoder = run.marked(run.result), run.preprocessing, run.encoder()
    if folder.resolve() == run.folder.resolve() and run.probed:
        raise PmaeError(f"{folder} is the run itself. Choose another folder.")
    pooling, files, whole = token_pooling(record), dict[str, bytes](), None
    if run.probed:
        levels, recipe = view.levels and (encoder.view.levels or seen(view.levels)), encoder.recipe
        view = dataclasses.replace(encoder.view, levels=levels, crop=view.crop)
        files = timm_files(encoder.model, recipe, view, record) if recipe else {}
        files = files or {PROGRAM: run.program_path.read_bytes()}
    elif not (reason := why_not_timm(view)):
        recipe = our_recipe(run.usable_config, view.channels, pooling)
        files = timm_files(encoder, recipe, view, record)
    elif not classifier:
        raise PmaeError(
            f"Cannot export {run.folder} for timm: {reason}.\nUse 'pmae embed', or add "
            "--classifier linear for the whole classifier alone."
        )
    known = (*FILES, WHOLE, PROGRAM)
    for name in known:
        check(folder / name, "model", overwrite)
    there = next((name for name in (WEIGHTS, PROGRAM, WHOLE) if (folder / name).exists()), None)
    if there and not overwrite and (folder / there).read_bytes() != files.get(there):
        raise PmaeError(
            f"{folder} holds another model. Choose another folder, or replace it with --overwrite."
        )
    if classifier or source or any(run.folder.rglob(f"*{CLASSIFIER}")):
        files[WHOLE], whole = classifier_program(run, chosen := choose(run, classifier, source))
        say(f"{WHOLE} is the {chosen.kind} classifier in {chosen.path}.")
    write_folder(folder, files, card(record, view, pooling, WEIGHTS in files, whole), overwrite)
    remove((folder / name, "model") for name in known if name not in (*files, CARD))
    say(*filter(None, [lacking(record, pooling)]), f"Wrote {folder}. {CARD} shows how to load it.")
    return folder
