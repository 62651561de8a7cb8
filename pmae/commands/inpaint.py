"""`inpaint`: hide an object of one image, and have a model paint it from the rest."""

import os
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from pmae.data.pixels import read_for_display
from pmae.data.preprocessing import Normaliser, to_unit
from pmae.data.resize import Frame, fit, with_channels
from pmae.device import default_modes
from pmae.errors import PmaeError
from pmae.objectives import PatchMasking
from pmae.products import FastLinearLayers
from pmae.results.importing import open_start
from pmae.results.run import PathLike
from pmae.transforms.objects import bounding_boxes


@default_modes()
@torch.no_grad()
def inpaint(
    model: PathLike, image: PathLike | Image.Image, mask: np.ndarray, box: bool = False
) -> Image.Image:
    """`image`, with the model's prediction in each patch that `mask` [H, W] touches.

    `model` is a run that hid patches or objects, or a public MAE such as facebook/vit-mae-base.
    With `box`, the rectangle around those patches is hidden, so that no outline shows.
    """
    run = open_start(os.fspath(model))
    run.require_own_encoder("inpaint")
    config, view = run.config, run.preprocessing
    if not config.hides_patches or config.target != "pixels":
        raise PmaeError(f"{model} has not learnt to paint the pixels of hidden patches.")
    if view.levels or view.channels not in (1, 3):
        raise PmaeError(f"{model} was trained on other images than 8-bit grey or colour ones.")
    picture = (
        image.convert("RGB")
        if isinstance(image, Image.Image)
        else read_for_display(Path(image).expanduser())
    )
    if (marked := torch.from_numpy(np.asarray(mask) != 0)).shape != picture.size[::-1]:
        raise PmaeError(
            f"mask must be {[*picture.size[::-1]]} as the image, not {[*marked.shape]}."
        )
    hidden = F.adaptive_max_pool2d(marked[None].float(), config.grid).flatten() > 0
    hidden = bounding_boxes(hidden, config.grid) if box else hidden
    if hidden.all() or not hidden.any():
        raise PmaeError(f"mask hides {'every' if hidden.any() else 'no'} patch. Mark one object.")

    painter, normalise = PatchMasking(config, view.channels), Normaliser(view)
    run.checkpoint.load_weights(painter.model, "model.")
    pixels = with_channels("image", np.array(fit(picture, Frame(view.size)))[None], view.channels)
    with FastLinearLayers():
        painted = painter.paint(normalise(to_unit(torch.tensor(pixels))), (~hidden).nonzero().T)
    values = (255 * normalise.undo(painted)[0].clamp(0, 1)).round().byte().expand(3, -1, -1)
    whole = Image.fromarray(values.permute(1, 2, 0).numpy()).resize(picture.size)
    where = Image.fromarray(hidden.view(config.grid, -1).numpy()).resize(picture.size)
    return Image.composite(whole, picture, where)
