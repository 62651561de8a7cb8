"""From settings to a plan: a config that is resolved against its data, and checked."""

import dataclasses
import shlex
from contextlib import suppress

import numpy as np

from pmae.config import Config, names_of_role
from pmae.console import say
from pmae.data import ImageSet, Shape, load_dataset, locate
from pmae.data.groups import refuse_unused_columns
from pmae.device import pick_device
from pmae.errors import PmaeError
from pmae.maskings import BASES
from pmae.objectives.vqgan import OF_TOKENIZER
from pmae.presets import EARLIER
from pmae.results.importing import open_start
from pmae.results.records import record_keys
from pmae.results.run import PathLike, Run
from pmae.scoring.public import load_public
from pmae.training.loop import check_tensorboard

# What a run takes over from the one that it starts from.
INHERITED = (
    *("image_size", "normalise", "patch_size", "width", "depth", "heads"),
    *("decoder_width", "decoder_depth", "decoder_heads"),
)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A config that has been resolved against its data, and checked."""

    config: Config
    data: ImageSet
    earlier: Run | None

    @property
    def start(self) -> str | None:
        """Identifies the weights that it starts from."""
        header = self.earlier.checkpoint.header if self.earlier else None
        return f"{header['keys']['training']}@{header['step']}" if header else None

    @property
    def keys(self) -> dict[str, str]:
        masks = self.data.masks_fingerprint if self.config.objective.needs_masks else None
        return record_keys(self.config, self.data.fingerprint, self.start, masks)


def _inherit(config: Config, earlier: Run) -> Config:
    if config.hides_patches and earlier.config.hides_patches:  # the target goes on, unless given
        target = {name: getattr(earlier.config, name) for name in ("target", "normalise_target")}
        config = Config(**target | config.given)
    tokenizer = OF_TOKENIZER if config.target == earlier.config.target == "codes" else ()
    theirs = {name: getattr(earlier.config, name) for name in (*INHERITED, *tokenizer)}
    for name, value in theirs.items():
        if config.given.get(name) not in (None, value):
            raise PmaeError(
                f"{name} is {config.given[name]}, and the weights of {earlier.folder} need "
                f"{value}. Leave it out."
            )
    return config.replace(**theirs)


def check_basis_fits(config: Config, images: int, channels: int, size: int) -> None:
    """Refuse a basis that would take more memory than allowed, and say what would not."""
    if config.masking not in BASES:
        return

    def gigabytes(side: int, components: int | None) -> float:
        dimensions = channels * side**2
        return BASES[config.masking].bytes_to_fit(images, dimensions, components) / 1e9

    needed = gigabytes(size, config.components)
    if needed <= config.basis_memory:
        return
    remedies = []
    sides = range(size, config.size_step, -config.size_step)
    if side := next(
        (s for s in sides if gigabytes(s, config.components) <= config.basis_memory), 0
    ):
        remedies.append(f"{config.masking} at image_size {side} or less")
    if most := next((k for k in (512, 128) if gigabytes(size, k) <= config.basis_memory), 0):
        remedies.append(f"{config.masking} with components {most}")
    remedies.append("masking dct, wavelet or patch at any size")
    raise PmaeError(
        f"A {config.masking} basis for {images:,} images at image_size {size} needs "
        f"{needed:.3g} GB, and basis_memory allows {config.basis_memory:g}. "
        f"These fit: {'; '.join(remedies)}."
    )


def _are_trimaps(data: ImageSet, rows: np.ndarray) -> bool:
    assert data.masks is not None
    whole = all(mask.all() or not mask.any() for mask in map(data.masks.__getitem__, rows))
    return whole and data.most_objects in (2, 3)


def plan(config: Config, download: bool = True, as_released: bool = False) -> Plan:
    """Read the data and refuse what cannot work, before anything is written to a run."""
    pick_device(config.device)
    if config.tensorboard:
        check_tensorboard()
    locate(config.dataset)  # or a public MAE would be downloaded for data that is not here
    earlier = open_start(config.init_from) if config.init_from else None
    if earlier:
        earlier.require_own_encoder("init_from")
        earlier.warn_if_stale()
        config = _inherit(config, earlier)
    shape = earlier.preprocessing.shape if earlier else Shape(config.image_size, config.size_step)

    def check_size(images: int, channels: int, side: int) -> None:
        check_basis_fits(config, min(images, config.limit or images), channels, side)

    crop = config.centre_crop or as_released or shape.crop
    shape = dataclasses.replace(shape, check=check_size, crop=crop, as_released=as_released)
    data = load_dataset(config, shape, download)
    if not as_released:
        refuse_unused_columns(data)
    rows = data.splits["train"][: config.limit]
    if len(np.unique(data.digests[rows])) < 2:
        raise PmaeError(f"{config.dataset} needs at least two different training images.")
    check_size(len(rows), data.channels, data.size)
    if config.objective.needs_masks and not data.limited(config.limit).masks_fingerprint:
        raise PmaeError(
            f"Object masking needs masks, and no training image of {config.dataset} has an object "
            f"in one.\nMake them with: pmae segment {shlex.quote(config.dataset)} --model "
            "facebook/sam2.1-hiera-tiny --out masks.json, and then add --masks masks.json."
        )
    if config.objective.needs_masks and not config.mask_background and _are_trimaps(data, rows):
        raise PmaeError(
            "No mask has any background (0), so all of each image would count as objects. Name "
            "its values, as --mask-background 2,3 for a trimap, or confirm --mask-background 0."
        )
    if config.compare and download:
        load_public(config.compare, config.compare_size)
    return Plan(config.resolve(data.size, len(data.splits["train"])), data, earlier)


def plan_in(out: PathLike, config: Config, overwrite: bool = False) -> Plan:
    """`plan`, or the stored run's where the same command made `out` in an earlier release."""
    run = Run(out)
    with suppress(PmaeError):
        released = run.preprocessing.as_released
        earlier = config.replace(preset=EARLIER.get(config.preset, config.preset))
        changed = [
            n for n in names_of_role("training") if getattr(config, n) != getattr(earlier, n)
        ]
        alike = any(getattr(run.config, n) == getattr(earlier, n) for n in changed)
        for stored in [earlier] * alike + [config] * released:
            planned = plan(stored, as_released=released)
            if planned.keys == run.checkpoint.header["keys"] and not (overwrite and run.finished):
                say(f"{run.folder} keeps the settings of its time: the preset {stored.preset}.")
                return planned
    return plan(config)
