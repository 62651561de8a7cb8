"""`probe`: the usual run, on a frozen encoder that pmae did not train."""

import copy
import os
from typing import Any

import numpy as np
import timm
import torch
from torch import nn

from pmae.checkpoint import FORMAT_VERSION, write_tensors
from pmae.config import OF_PROBE, Config
from pmae.console import say, warn
from pmae.data import ImageSet, load_dataset
from pmae.data.describing import describe
from pmae.data.groups import refuse_unused_columns
from pmae.data.preprocessing import Preprocessing
from pmae.device import default_modes, pick_device
from pmae.errors import PmaeError, some
from pmae.files import digest
from pmae.outputs import check, write
from pmae.results.predictions import write_scored
from pmae.results.programs import program_bytes
from pmae.results.records import environment, evaluation_key, write_record
from pmae.results.run import PathLike, Run, locked, place_in_header
from pmae.results.stale import MARK
from pmae.scoring.public import Public, load_public
from pmae.scoring.scores import fit_and_score
from pmae.settings import parse_flag

DEFAULTS = {"preset": "paper", "probe_epochs": 30, "label_curve": True}


def _view(
    module: nn.Module, data: ImageSet, size: int | None, mean: Any, std: Any
) -> Preprocessing:
    """How `module` gets its images: as the caller says, as a timm model says, or as ours would."""
    view = Preprocessing.fit(data)
    if getattr(module, "pretrained_cfg", {}).get("input_size"):
        asked = timm.data.resolve_model_data_config(module)
        view = Preprocessing(asked["input_size"][1], 3, asked["mean"], asked["std"])
    own, _ = getattr(getattr(module, "patch_embed", None), "img_size", None) or (view.size, None)
    first = next((layer for layer in module.modules() if isinstance(layer, nn.Conv2d)), None)
    channels = first.in_channels if first else view.channels

    def each(given: Any, usual: list[float]) -> list[float]:
        values = np.ravel(usual if given is None else given).astype(float)
        if given is not None and len(values) not in (1, channels):
            raise PmaeError(f"mean and std need one value or {channels}, not {len(values)}.")
        return (values if len(values) == channels else np.full(channels, values.mean())).tolist()

    return Preprocessing(size or own, channels, each(mean, view.mean), each(std, view.std))


def _own_module(module: nn.Module, view: Preprocessing) -> tuple[Public, bytes | None]:
    """A frozen copy of it, and that as a program."""
    public = Public(copy.deepcopy(module).cpu().float().eval(), view, type(module).__name__)
    public.tried("Give image_size, if it needs another.")
    try:
        return public, program_bytes(
            public, torch.zeros(2, view.channels, view.size, view.size), (0,)
        )
    except Exception as error:  # a tracer raises many kinds
        warn(
            f"torch.export cannot trace {public.name} ({type(error).__name__}). It is scored, but "
            "the run cannot keep it for predict, embed or export."
        )
        return public, None


def _claim(run: Run, keys: dict[str, str], classes: list[str] | None, overwrite: bool) -> bool:
    """Make room for this run, and return whether it is there already."""
    same = (
        run.checkpoint_path.exists()
        and not overwrite
        and Run(run).checkpoint.header["keys"] == keys
    )
    if same and run.finished and run.result["data"]["classes"] == classes:
        return True
    if not (same or overwrite) and (found := [path.name for path in run.outputs()]):
        raise PmaeError(
            f"{run.folder} holds another run: {some(found, 3)}. Choose another folder, or replace "
            "it with --overwrite."
        )
    run.clear()
    return False


@default_modes()
def probe(
    dataset: PathLike,
    encoder: PathLike | nn.Module,
    *,
    out: PathLike,
    overwrite: bool = False,
    mean: Any = None,
    std: Any = None,
    **settings: Any,
) -> Run:
    """Probe `encoder` beside the baselines, and leave a run in `out` as `pretrain` does.

    It is a name from timm, an export's folder, or a module. `image_size` is the side at which it
    sees the images. A module that is not timm's gets them from 0 to 1, less `mean` and over `std`,
    which are by default the data's. The other `settings` are those of reading and scoring.
    """
    if refused := [name for name in settings if name not in OF_PROBE]:
        raise PmaeError(f"probe does not take {refused[0]}. Valid here: {', '.join(OF_PROBE)}.")
    config = Config(dataset=dataset, **DEFAULTS | settings)
    run, overwrite, size = Run(out), parse_flag("overwrite", overwrite), config.image_size
    for path, kind in run.places():
        check(path, kind, overwrite)
    device, config = pick_device(config.device), config.replace(image_size=None)
    if not isinstance(encoder, nn.Module):
        if mean is not None or std is not None:
            raise PmaeError("A named encoder has its own mean and std. Leave them out.")
        public, program = load_public(os.fspath(encoder), size), None
    refuse_unused_columns(data := load_dataset(config, with_masks=False))
    config = config.replace(image_size=data.size)  # of the baselines and the report
    used = data.limited(config.limit)
    if isinstance(encoder, nn.Module):
        public, program = _own_module(encoder, _view(encoder, used, size, mean, std))
    weights = public.model.state_dict()
    # A module's code may differ where its weights do not, so one is always scored anew.
    code = repr(public.model) if isinstance(encoder, nn.Module) else None
    keys = {
        "training": digest([public.identity, code, config.limit, config.seed]),
        "evaluation": evaluation_key(config, data.fingerprint),
    }
    about = {"name": public.name, "view": public.view.as_dict(), "recipe": public.recipe}
    identity = {"keys": keys, "config": {name: getattr(config, name) for name in OF_PROBE}}
    identity |= {"encoder": about, "environment": environment(device, torch.float32)}
    with locked(run.folder):
        if _claim(run, keys, None if code else list(data.classes), overwrite):
            say(f"{run.folder} is finished. Use --overwrite to score it again.")
            return run
        say(*describe(data), f"Probing {public.name} at {public.size} px on {device}.")
        preprocessing = Preprocessing.fit(used)
        scored = fit_and_score(public, config, data, preprocessing, device)
        header = identity | place_in_header(run, config, data, preprocessing)
        header |= {"format_version": FORMAT_VERSION, "step": 0, "steps": 0, MARK: False}
        kept = {f"weights/{name}": w.clone() for name, w in weights.items() if public.recipe}
        write_tensors(run.checkpoint_path, kept, header)
        if program:
            write(run.program_path, program, "a program")
        write_scored(scored, data, run.folder, "", run.stamp(config, data))
        write_record(
            run.result_path, identity | {"data": data.describe()} | scored.entries, run.folder
        )
        from pmae.results.report import write_report

        write_report(Run(run), data, device, None, scored.vectors)
    return Run(run)
