"""A figure with controls: a sheet of small pictures, of which `pmae.js` shows a few."""

import base64
import io
import itertools
from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from skimage.segmentation import slic
from torch import Tensor

from pmae.bases import obtain_basis
from pmae.config import Config
from pmae.data.preprocessing import to_unit
from pmae.data.scenes import generate
from pmae.transforms.components import draw_hidden, split
from pmae.transforms.objects import choose_objects, draw_objects
from pmae.transforms.patches import draw_kept, hidden_patches
from pmae_experiments.display import NO_MATHS, Text
from pmae_experiments.plots.method import BASES_SIZE as SIZE
from pmae_experiments.plots.method import Example, photograph_squares

PICTURES = ("Astronaut", "Cat", "Coffee", "Synthetic scene")
BASES = {"PCA": "pca", "DCT": "dct", "Haar wavelets": "wavelet", "Random": "random-basis"}
RATIOS, DRAWS, PATCH_SIZE = (0.1, 0.2, 0.5, 0.75), 4, 4
FIRST_RATIO = 2
GRID = SIZE // PATCH_SIZE


def _by_patches(images: Tensor, kept: Tensor) -> list[Tensor]:
    hidden = hidden_patches(kept, GRID**2).view(-1, 1, GRID, GRID)
    hidden = hidden.repeat_interleave(PATCH_SIZE, 2).repeat_interleave(PATCH_SIZE, 3)
    return [images.masked_fill(absent, torch.nan) for absent in (hidden, ~hidden)]


def sheet() -> np.ndarray:
    """A row for each ratio, draw and picture: the picture, and its two parts under each mask."""
    squares, scene = photograph_squares(SIZE, [4, 6, 8]), generate(1, SIZE, seed=3)
    bases = [obtain_basis(name, squares) for name in BASES.values()]
    example = Example.of(squares, bases[0], 0, seed=0)
    photographs = example.images[: len(PICTURES) - 1]
    images = torch.cat([photographs, example.normalise(to_unit(torch.from_numpy(scene["images"])))])
    regions = [slic(photo[..., :3], 9, 20) for photo in example.shown(photographs)]
    masks, count, rows = torch.tensor(np.stack([*regions, scene["masks"][0]])), len(images), []
    for ratio, draw in itertools.product(RATIOS, range(DRAWS)):
        config = Config(
            masking="object",
            mask_style="shape",
            image_size=SIZE,
            patch_size=PATCH_SIZE,
            ratio=ratio,
        )
        objects = draw_objects(example.draws(draw), count, int(masks.max()), config, ratio)
        parts = [
            images,
            *_by_patches(images, draw_kept(example.draws(draw), count, GRID**2, ratio)),
        ]
        parts += _by_patches(images, choose_objects(masks, objects, config)[0])
        for basis in bases:
            parts += split(
                basis, images, draw_hidden(example.draws(draw), count, basis.shares, ratio)
            )[:2]
        rows += list(np.concatenate([example.shown(part) for part in parts], axis=2))
    return np.concatenate(rows)


def _select(name: str, options: Iterable[str], chosen: int = 0) -> str:
    items = (
        f"<option{' selected' * (n == chosen)}>{text}</option>" for n, text in enumerate(options)
    )
    return f'<label>{name.title()} <select name="{name}">{"".join(items)}</select></label>'


def playground() -> Text:
    """Without its script, as on paper, it is a still of the first choices."""
    Image.fromarray(pixels := sheet()).save(buffer := io.BytesIO(), "png")
    top = FIRST_RATIO * DRAWS * len(PICTURES) * SIZE

    def tile(column: int, text: str) -> str:
        return (
            f'<div><svg role="img" aria-label="{text}" data-column="{column}" viewBox="'
            f'{column * SIZE} {top} {SIZE} {SIZE}"><use href="#pmae-sheet"/></svg>{text}</div>'
        )

    kinds = {"Components": 5, "Patches": 1, "Objects": 3}
    tiles = [tile(0, "The picture"), *(tile(c, f"{kind}: visible") for kind, c in kinds.items())]
    tiles += ["<div></div>", *(tile(c + 1, f"{kind}: hidden") for kind, c in kinds.items())]
    controls = [_select("picture", PICTURES), _select("basis", BASES)]
    controls.append(_select("ratio", (f"{ratio:.0%}" for ratio in RATIOS), FIRST_RATIO))
    controls.append('<button type="button">Draw again</button>')
    return Text(
        f'<div class="pmae-play {NO_MATHS}" data-draws="{DRAWS}"><svg width="0" height="0"><defs>'
        f'<image id="pmae-sheet" width="{pixels.shape[1]}" height="{pixels.shape[0]}" href="'
        f'data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"/></defs></svg>'
        f'<form autocomplete="off">{"".join(controls)}</form>'
        f'<div class="tiles">{"".join(tiles)}</div></div>',
        "[A figure with controls: what each kind of mask leaves visible, and what it hides]",
    )
