"""`pretrain`: from settings to a finished run."""

import dataclasses
from typing import Any

import numpy as np

from pmae.bases import check_basis_fits
from pmae.config import Config
from pmae.console import say
from pmae.data import ImageSet, Shape, load_dataset
from pmae.device import pick_device
from pmae.errors import PmaeError, some
from pmae.logs import check_tensorboard
from pmae.loop import Clock, describe_training, train
from pmae.pictures import make_pictures, write_pictures
from pmae.preprocessing import Preprocessing, Sample
from pmae.records import environment, record_keys, write_record
from pmae.run import PathLike, Run, locked, source_of
from pmae.scoring import score_encoder
from pmae.trainer import Trainer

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
    def keys(self) -> dict[str, str]:
        header = self.earlier.checkpoint.header if self.earlier else None
        start = f"{header['keys']['training']}@{header['step']}" if header else None
        return record_keys(self.config, self.data.fingerprint, start)


def _inherit(config: Config, earlier: Run) -> Config:
    theirs = {name: getattr(earlier.config, name) for name in INHERITED}
    for name, value in theirs.items():
        if config.given.get(name) not in (None, value):
            raise PmaeError(
                f"{name} is {config.given[name]}, and the weights of {earlier.folder} need "
                f"{value}. Leave it out."
            )
    return config.replace(**theirs)


def plan(config: Config, download: bool = True) -> Plan:
    """Read the data and refuse what cannot work, before anything is written to a run."""
    pick_device(config.device)
    if config.tensorboard:
        check_tensorboard()
    earlier = Run(config.init_from) if config.init_from else None
    config = _inherit(config, earlier) if earlier else config
    shape = earlier.preprocessing.shape if earlier else Shape(config.image_size, config.size_step)

    def check_size(images: int, channels: int, side: int) -> None:
        check_basis_fits(config, min(images, config.limit or images), channels, side)

    data = load_dataset(config, dataclasses.replace(shape, check=check_size), download)
    rows = data.splits["train"][: config.limit]
    if len(np.unique(data.digests[rows])) < 2:
        raise PmaeError(f"{config.dataset} needs at least two different training images.")
    check_size(len(rows), data.channels, data.size)
    return Plan(config.resolve(data.size, len(data.splits["train"])), data, earlier)


def _check_same(run: Run, planned: Plan) -> None:
    """Refuse a folder that holds anything but this very run."""
    remedy = "Choose another folder, or replace it with --overwrite."
    if not run.checkpoint_path.exists():
        if found := [path.name for path in run.outputs()]:
            raise PmaeError(f"{run.folder} holds {some(found)} and no checkpoint. {remedy}")
        return
    header = run.checkpoint.header
    if header["keys"] == planned.keys:
        return
    old, new = (
        c.of_role("training") | c.of_role("evaluation") for c in (run.config, planned.config)
    )
    changes = [f"{name} {old[name]}, not {new[name]}" for name in old if old[name] != new[name]]
    if header["data"] != planned.data.fingerprint:
        changes.insert(0, "other images, labels or splits")
    if header["keys"]["training"] == planned.keys["training"] and run.finished:
        remedy = f"To score it in another way, use 'pmae evaluate {run.folder}'."
    differs = some(changes) or "other starting weights, or another version of the method"
    raise PmaeError(f"{run.folder} holds a run with another config: {differs}.\n{remedy}")


def _interrupted(run: Run, planned: Plan) -> bool:
    """Whether `run` is an unfinished `planned`, which a command resumes even if it overwrites."""
    try:
        return not run.finished and Run(run).checkpoint.header["keys"] == planned.keys
    except PmaeError:
        return False


def _announce(planned: Plan, trainer: Trainer) -> None:
    data, config = planned.data, planned.config
    counts = ", ".join(
        f"{len(rows):,} {split}{' (cut from train)' * (split in data.cut)}"
        for split, rows in data.splits.items()
    )
    say(
        f"{data.name}: {counts}; {len(data.classes)} classes; {data.size} px, "
        f"{data.channels} channel{'s' * (data.channels > 1)}.",
        *data.notes,
        f"Preset {config.preset}: {config.masking} masking at ratio {config.ratio}, "
        f"{config.epochs} epochs on {trainer.device}"
        + f", at most {config.limit} images of a split" * bool(config.limit)
        + f", resuming at step {trainer.step:,}" * bool(trainer.step)
        + ".",
    )


def _complete(run: Run, planned: Plan) -> None:
    """Train from the start or from the checkpoint, then score."""
    config, data, earlier = planned.config, planned.data, planned.earlier
    used = data.limited(config.limit)
    if run.checkpoint_path.exists():
        preprocessing = run.preprocessing
    elif earlier:
        preprocessing = dataclasses.replace(earlier.preprocessing, levels=data.levels)
    else:
        preprocessing = Preprocessing.fit(used, config.normalise)
    sample = Sample(used, used.splits["train"], preprocessing, pick_device(config.device))
    trainer, clock = Trainer(config, sample), Clock()
    if run.checkpoint_path.exists():
        run.checkpoint.restore(trainer.objective, trainer.optimisers, trainer.traces)
        trainer.step, clock = run.checkpoint.header["step"], Clock(**run.checkpoint.header["clock"])
    elif earlier:
        earlier.checkpoint.load_weights(trainer.objective.model, "model.")
    _announce(planned, trainer)

    identity = {"keys": planned.keys, "config": config.as_dict()}
    header = {
        "source": source_of(config),
        "data": data.fingerprint,
        "preprocessing": preprocessing.as_dict(),
    }
    train(trainer, run, identity | header, clock)
    write_pictures(run.pictures_path, make_pictures(trainer.objective, sample))
    scores = score_encoder(
        trainer.objective.model.encoder, config, data, preprocessing, sample.device
    )
    record = identity | {"data": data.describe()} | scores | describe_training(trainer, clock)
    write_record(
        run.result_path, record | {"environment": environment(sample.device, trainer.dtype)}
    )


def execute(planned: Plan, out: PathLike, overwrite: bool = False) -> Run:
    """Bring the folder `out` to the finished state of `planned`."""
    run = Run(out)
    if planned.earlier and planned.earlier.folder.resolve() == run.folder.resolve():
        raise PmaeError(
            f"init_from and out are both {run.folder}. Give the new run its own folder."
        )
    with locked(run.folder):
        if overwrite and not _interrupted(run, planned):
            run.clear()
        _check_same(run, planned)
        if run.finished:
            say(f"{run.folder} is finished. Use --overwrite to train it again.")
        else:
            _complete(run, planned)
        run = Run(out)  # what was read before training is out of date
        if not run.report_path.exists():
            from pmae.report import write_report  # late, so that training needs no plotting

            write_report(run, planned.data, pick_device(planned.config.device))
    return run


def pretrain(
    dataset: PathLike | Config = "scenes",
    *,
    out: PathLike,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Pre-train an encoder, probe it, and leave a checkpoint, a record and a report in `out`.

    `dataset` is a name, a path or a whole `Config`, and `settings` are fields of `Config`. The
    same call resumes an interrupted run, and returns a finished one as it is.
    """
    config = dataset if isinstance(dataset, Config) else Config(dataset=dataset)
    return execute(plan(config.replace(**settings)), out, overwrite)
