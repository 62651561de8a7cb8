"""`export`: an encoder as a folder that plain timm loads, with its preprocessing and a card."""

from pathlib import Path

import safetensors.torch

from pmae.config import Config
from pmae.console import say
from pmae.data.preprocessing import Preprocessing
from pmae.errors import PmaeError
from pmae.files import json_bytes
from pmae.model import GRID, TIMM_POOLING, Encoder, encoder_arguments
from pmae.outputs import check, writing
from pmae.results.records import Record
from pmae.results.run import PathLike, Run
from pmae.results.summary import (
    POOLING_NAMES,
    markdown_table,
    score_table,
    token_pooling,
    verdict,
    warnings,
)
from pmae.settings import parse_flag

FORMAT_VERSION = 1
ARCHITECTURE = "vit_tiny_patch16_224"  # any plain ViT would do: `model_args` sets its shape
FILES = ("model.safetensors", "config.json", "README.md")
# For each pooling that timm does not have: what it adds, and how to compute it from the tokens.
GRID_CODE = (
    "`torch.nn.functional.adaptive_avg_pool2d("
    f"t.mT.unflatten(2, model.patch_embed.grid_size), {GRID}).flatten(1)`"
)
WIDER = {
    "mean-max": ("the tokens' maximum", "`torch.cat([t.mean(1), t.amax(1)], 1)`"),
    "grid": ("the tokens' layout", GRID_CODE),
    "grid-edges": (
        "the tokens' layout and pmae's fixed edge map",
        f"{GRID_CODE}, and then that map",
    ),
}

CARD = """\
---
library_name: timm
tags:
- timm
- {task}
- masked-autoencoder
---
# A ViT pre-trained with pmae

{depth} layers of width {width}, on {size} px images in {patch_size} px patches. It was \
pre-trained without labels for {epochs} epochs on {train:,} images of {dataset}, by \
{masking} masking at ratio {ratio} (preset `{preset}`, seed {seed}). {output}

## Use

```python
import timm
import torch
from PIL import Image, ImageOps

model = timm.create_model("local-dir:FOLDER", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
image = ImageOps.exif_transpose(Image.open("IMAGE")).convert("{mode}")
with torch.no_grad():
    output = model(transform(image)[None])
```

The transform resizes the shorter side, keeps the central square and normalises.{input_note}

## Scores

{scores}

## Limits

The scores hold for images like those that they were measured on. The model has not been validated
for clinical use. The licence of the training images may restrict the use of these weights.
"""


def why_not_timm(preprocessing: Preprocessing) -> str | None:
    if preprocessing.per_channel:
        return None
    return (
        "it normalises each pixel coordinate by its own mean and deviation (normalise='pixel', as "
        "in the released preset), and timm's transform has one of each for a channel"
    )


def _literal(text: str) -> str:
    """The user's text as Markdown code, in which no character has a meaning."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"


def _scores(record: Record) -> str:
    paragraphs = [verdict(record), *warnings(record)]
    if record["scores"]:
        table = markdown_table(score_table(record))
        paragraphs = [f"On {_literal(record['data']['name'])}:", table, *paragraphs]
    return "\n\n".join(paragraphs)


def _lacking(record: Record, pooling: str) -> str:
    """What timm's output lacks, where the run's scores and `embed` use a wider pooling."""
    if record["pooling"] not in WIDER:
        return ""
    text = (
        f"timm's output lacks {WIDER[record['pooling']][0]}, which the linear probe and `pmae "
        f"embed` use. With `t = model.forward_features(x)[:, 1:]`, their vector is "
        f"{WIDER[record['pooling']][1]}."
    )
    if record["scores"]:
        split = record["reported"]["split"]
        own, wide = (
            record["scores_by_pooling"][p]["linear"][split] for p in (pooling, record["pooling"])
        )
        text += (
            f" On timm's output the probe has {own or 0:.1f}% on {split}, and not {wide or 0:.1f}%."
        )
    return text


def _card(record: Record, preprocessing: Preprocessing, pooling: str, classifies: bool) -> str:
    trained_on, note = record.get("pretrained_on") or record["data"], ""
    if preprocessing.levels:
        black, white = preprocessing.levels
        note = (
            " The training images had more than 8 bits, which `convert` would clip. Give such an "
            f"image as a float tensor [C, H, W] of `(value - {black:g}) / {white - black:g}`."
        )
    elif preprocessing.channels not in (1, 3):
        note = f" Give each image as a float tensor [{preprocessing.channels}, H, W] from 0 to 1."
    output = f"Its output is {POOLING_NAMES[pooling]}. {_lacking(record, pooling)}".strip()
    if classifies:
        output = (
            "It was then fine-tuned, and gives a logit for each of `label_names` in config.json."
        )
    values = record["config"] | {
        "task": "image-classification" if classifies else "image-feature-extraction",
        "size": preprocessing.size,
        "train": min(trained_on["train"], record["config"]["limit"] or trained_on["train"]),
        "dataset": _literal(trained_on["name"]),
        "output": output,
        "mode": "L" if preprocessing.channels == 1 else "RGB",
        "input_note": note,
        "scores": _scores(record),
    }
    return CARD.format(**values)


def _weights(encoder: Encoder) -> bytes:
    weights = {name: weight.cpu().contiguous() for name, weight in encoder.state_dict().items()}
    return safetensors.torch.save(weights, {"format": "pt"})


def write_timm_folder(
    folder: Path,
    encoder: Encoder,
    config: Config,
    preprocessing: Preprocessing,
    pooling: str,
    record: Record,
    overwrite: bool | None = None,
) -> None:
    """An encoder with a classifier's head takes its label names from `record`."""
    channels, size, classes = preprocessing.channels, preprocessing.size, encoder.num_classes
    shape = {"global_pool": TIMM_POOLING[pooling], "num_classes": classes}
    description = {
        "architecture": ARCHITECTURE,
        "num_features": config.width,
        **shape,
        **({"label_names": record["data"]["classes"]} if classes else {}),
        "model_args": encoder_arguments(config, channels) | shape,
        "pretrained_cfg": {
            "input_size": [channels, size, size],
            "fixed_input_size": True,
            "interpolation": "bicubic",
            "crop_pct": 1.0,
            "crop_mode": "center",
            "mean": preprocessing.mean,
            "std": preprocessing.std,
            "num_classes": classes,
            "first_conv": "patch_embed.proj",
            "classifier": "head",
        },
        "pmae": {
            "format_version": FORMAT_VERSION,
            **record["keys"],
            "levels": preprocessing.levels,
        },
    }
    card = _card(record, preprocessing, pooling, classes > 0)
    contents = _weights(encoder), json_bytes(description), card.encode(errors="replace")
    with writing(folder, FILES, "model", overwrite) as scratches:
        for scratch, content in zip(scratches, contents, strict=True):
            scratch.write_bytes(content)


def export(run: PathLike, out: PathLike, overwrite: bool = False) -> Path:
    """Write the folder that `timm.create_model("local-dir:OUT", pretrained=True)` loads."""
    run, folder = Run(run), Path(out).expanduser()
    record, preprocessing = run.marked(run.result), run.preprocessing
    if reason := why_not_timm(preprocessing):
        raise PmaeError(
            f"Cannot export {run.folder}: {reason}.\n"
            "Use 'pmae embed' with this run, or pre-train with --normalise channel."
        )
    overwrite, encoder, weights = (
        parse_flag("overwrite", overwrite),
        run.encoder(),
        folder / FILES[0],
    )
    for name in FILES:
        check(folder / name, "model", overwrite)
    if weights.exists() and not overwrite and weights.read_bytes() != _weights(encoder):
        raise PmaeError(
            f"{folder} holds another model. Choose another folder, or replace it with --overwrite."
        )
    pooling = token_pooling(record)
    write_timm_folder(folder, encoder, run.config, preprocessing, pooling, record, overwrite)
    say(*filter(None, [_lacking(record, pooling)]))
    say(f'Wrote {folder}. Load it with timm.create_model("local-dir:{folder}", pretrained=True).')
    return folder
