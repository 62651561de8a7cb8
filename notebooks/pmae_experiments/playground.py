"""A figure with controls: a sheet of small pictures, of which `pmae.js` shows a few."""

import base64
import io
import itertools
import json
from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from skimage.segmentation import slic
from torch import Tensor

from pmae.bases import Basis, obtain_basis
from pmae.config import Config
from pmae.data.preprocessing import to_unit
from pmae.data.scenes import generate
from pmae.transforms.components import draw_hidden, split
from pmae.transforms.objects import choose_objects, draw_objects
from pmae.transforms.patches import draw_kept, hidden_patches
from pmae_experiments.display import NO_MATHS, Shown
from pmae_experiments.pictures import BASES_SIZE as SIZE
from pmae_experiments.pictures import Example, photograph_squares

PICTURES = ("Astronaut", "Cat", "Coffee", "Synthetic scene")
BASES = {"PCA": "pca", "DCT": "dct", "Haar wavelets": "wavelet", "Random": "random-basis"}
RATIOS, DRAWS, PATCH_SIZE = (0.1, 0.2, 0.5, 0.75), 4, 4
FIRST_RATIO, CANDIDATES = 2, 400
GRID = SIZE // PATCH_SIZE


def _by_patches(images: Tensor, kept: Tensor) -> list[Tensor]:
    hidden = hidden_patches(kept, GRID**2).view(-1, 1, GRID, GRID)
    hidden = hidden.repeat_interleave(PATCH_SIZE, 2).repeat_interleave(PATCH_SIZE, 3)
    return [images.masked_fill(absent, torch.nan) for absent in (hidden, ~hidden)]


def _by_components(basis: Basis, images: Tensor, masks: Tensor, ratio: float) -> list[Tensor]:
    """Most masks stop far short of their ratio. Each picture gets the one that comes nearest."""
    energy = basis.transform(images).flatten(1).square()
    shares = energy @ masks.float().T / images.square().sum(dim=(1, 2, 3))[:, None]
    return list(split(basis, images, masks[(shares - ratio).abs().argmin(dim=1)])[:2])


def _share(images: Tensor, hidden: Tensor) -> Tensor:
    """In percent: of the patches where some are absent, and else of the variance."""
    if hidden.isnan().any():
        return 100 * hidden.isfinite().float().mean(dim=(1, 2, 3))
    return 100 * hidden.square().sum(dim=(1, 2, 3)) / images.square().sum(dim=(1, 2, 3))


def sheet() -> tuple[np.ndarray, list[list[int]]]:
    """A row for each ratio, draw and picture: the picture, and its two parts under each mask.

    Beside it are the shares that each row's masks hide.
    """
    squares, scene = photograph_squares(SIZE, [4, 6, 8]), generate(1, SIZE, seed=3)
    bases = [obtain_basis(name, squares) for name in BASES.values()]
    example = Example.of(squares, bases[0], 0, seed=0)
    photographs = example.images[: len(PICTURES) - 1]
    images = torch.cat([photographs, example.normalise(to_unit(torch.from_numpy(scene["images"])))])
    regions = [slic(photo[..., :3], 9, 20) for photo in example.shown(photographs)]
    masks, count, rows = torch.tensor(np.stack([*regions, scene["masks"][0]])), len(images), []
    shares = []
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
            drawn = draw_hidden(example.draws(draw), CANDIDATES, basis.shares, ratio)
            parts += _by_components(basis, images, drawn, ratio)
        rows += list(np.concatenate([example.shown(part) for part in parts], axis=2))
        shares += torch.stack([_share(images, p) for p in parts[2::2]], 1).round().int().tolist()
    return np.concatenate(rows), shares


def _select(name: str, options: Iterable[str], chosen: int = 0) -> str:
    items = (
        f"<option{' selected' * (n == chosen)}>{text}</option>" for n, text in enumerate(options)
    )
    return f'<label>{name.title()} <select name="{name}">{"".join(items)}</select></label>'


def playground() -> Shown:
    """Without its script, as on paper, it is a still of the first choices."""
    pixels, shares = sheet()
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    first = FIRST_RATIO * DRAWS * len(PICTURES)

    def tile(column: int, text: str) -> str:
        share = f", <b>{shares[first][column // 2 - 1]}%</b>" if "hidden" in text else ""
        return (
            f'<div><svg role="img" aria-label="{text}" data-column="{column}" viewBox="'
            f'{column * SIZE} {first * SIZE} {SIZE} {SIZE}"><use href="#pmae-sheet"/></svg>'
            f"{text}{share}</div>"
        )

    kinds = {"Components": 5, "Patches": 1, "Objects": 3}
    tiles = [tile(0, "The picture"), *(tile(c, f"{kind}: visible") for kind, c in kinds.items())]
    tiles += ["<div></div>", *(tile(c + 1, f"{kind}: hidden") for kind, c in kinds.items())]
    controls = [_select("picture", PICTURES), _select("basis", BASES)]
    controls.append(_select("ratio", (f"{ratio:.0%}" for ratio in RATIOS), FIRST_RATIO))
    controls.append('<button type="button">Draw again</button>')
    return Shown(
        "[A figure with controls: what each kind of mask leaves visible, and what it hides]",
        "text/html",
        f'<div class="pmae-play {NO_MATHS}" data-draws="{DRAWS}" '
        f'data-shares="{json.dumps(shares)}"><svg width="0" height="0"><defs>'
        f'<image id="pmae-sheet" width="{pixels.shape[1]}" height="{pixels.shape[0]}" href="'
        f'data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"/></defs></svg>'
        f'<form autocomplete="off">{"".join(controls)}</form>'
        f'<div class="tiles">{"".join(tiles)}</div></div>',
    )
