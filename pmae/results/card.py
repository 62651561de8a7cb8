"""An export's model card."""

import re
from typing import Any

from pmae.data.preprocessing import Preprocessing
from pmae.model import GRID
from pmae.results.records import Record
from pmae.results.summary import POOLING_NAMES, markdown_table, score_table, used, verdict, warnings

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
library_name: {library}
tags:
- {library}
- {task}
---
{about}
{use}
## Scores

{scores}

## Limits

The scores hold for images like those that they were measured on. The model has not been validated
for clinical use. The licence of the training images may restrict the use of these weights.
"""
OURS = """\
# A ViT pre-trained with pmae

{depth} layers of width {width}, on {size} px images in {patch_size} px patches. It was \
pre-trained without labels for {epochs} epochs on {train:,} images of {dataset}, by \
{masking} masking at ratio {ratio} (preset `{preset}`, seed {seed}). {output}
"""
PROBED = """\
# An encoder probed with pmae

The weights are those of {name}, unchanged and under their own licence. It sees images of {size} px.
"""
TIMM = """
## The model in timm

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

The transform {frame}, and normalises.{note}
With `features_only=True`, give `out_indices` too, such as `[-1]`: a small model has few layers.
"""
WHOLE = """
## The whole classifier

`classifier.pt2` is the run's {classifier} classifier with its preprocessing, and gives the \
probabilities of `pmae predict`. It takes {dtype} images [N, H, W, {channels}] of any size, \
with the values that their files have, and needs only PyTorch.

```python
import json

import numpy as np
import torch
from PIL import Image, ImageOps

about = {{"classifier.json": ""}}
classify = torch.export.load("FOLDER/classifier.pt2", extra_files=about).module()
image = ImageOps.exif_transpose(Image.open("IMAGE")){convert}
probabilities = classify(torch.tensor(np.atleast_3d(np.asarray(image, "{dtype}")))[None])[0]
answer = json.loads(about["classifier.json"])["classes"][probabilities.argmax()]
```
"""


def _escaped(text: str) -> str:
    """A sentence that may hold the user's names, with no markup left live."""
    return re.sub(r"([\\`*_\[\]<>&|~$])", r"\\\1", " ".join(text.split()))


def _literal(text: str) -> str:
    """The user's text as Markdown code, in which no character has a meaning."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"


def _scores(record: Record) -> str:
    paragraphs = [_escaped(text) for text in (verdict(record), *warnings(record))]
    if record["scores"]:
        table = markdown_table(score_table(record))
        paragraphs = [f"On {_literal(record['data']['name'])}:", table, *paragraphs]
    return "\n\n".join(paragraphs)


def lacking(record: Record, pooling: str) -> str:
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


def _input_note(view: Preprocessing) -> str:
    if view.levels:
        black, white = view.levels
        return (
            " The training images had more than 8 bits, which `convert` would clip. Give such an "
            f"image as a float tensor [C, H, W] of `(value - {black:g}) / {white - black:g}`."
        )
    if view.channels not in (1, 3):
        return f" Give each image as a float tensor [{view.channels}, H, W] from 0 to 1."
    return ""


def _mode(channels: int) -> str:
    return "L" if channels == 1 else "RGB"


def card(
    record: Record, view: Preprocessing, pooling: str, timm: bool, whole: dict[str, Any] | None
) -> str:
    """For a folder with a `timm` model, a `whole` classifier that is described so, or both."""
    tuned, use = "finetune" in record["scores"], ""
    if "encoder" in record:
        about = PROBED.format(name=_literal(record["encoder"]["name"]), size=view.size)
    else:
        output = f"Its output is {POOLING_NAMES[pooling]}. {lacking(record, pooling)}".strip()
        if tuned:
            output = (
                "It was then fine-tuned, and gives a logit for each of config.json's `label_names`."
            )
        trained = record | {"data": record.get("pretrained_on") or record["data"]}
        values = {"train": used(trained, "train"), "dataset": _literal(trained["data"]["name"])}
        about = OURS.format(**record["config"] | values, size=view.size, output=output)
    if timm:
        frame = (
            "keeps the central square" if view.crop else "squeezes the whole image into a square"
        )
        use += TIMM.format(frame=frame, mode=_mode(view.channels), note=_input_note(view))
    if whole:
        plain = whole["dtype"] == "uint8" and whole["channels"] in (1, 3)
        use += WHOLE.format(**whole, convert=f'.convert("{_mode(whole["channels"])}")' * plain)
    return CARD.format(
        library="timm" if timm else "pytorch",
        task="image-classification" if tuned or not timm else "image-feature-extraction",
        about=about,
        use=use,
        scores=_scores(record),
    )
