"""`pretrain`: from settings to a finished run."""

import dataclasses
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pmae.checkpoint import Checkpoint
from pmae.commands.planning import Plan, plan_in
from pmae.config import Config
from pmae.console import say
from pmae.data import ImageSet, load_dataset
from pmae.data.describing import describe
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.device import default_modes, meets, pick_device, precision_name
from pmae.distributed import SINGLE_PROCESS, World
from pmae.errors import PmaeError, plural, some
from pmae.outputs import check, remove, state
from pmae.results.pictures import make_pictures, write_pictures
from pmae.results.predictions import write_scored
from pmae.results.records import environment, write_record
from pmae.results.run import PathLike, Run, locked, place_in_header, read_snapshots
from pmae.results.stale import FAULT, MARK
from pmae.scoring.scores import fit_and_score
from pmae.settings import parse_flag
from pmae.training.loop import Clock, Watch, describe_training, train
from pmae.training.step import Trainer

MEASURED_IMAGES = 1000


class Start(NamedTuple):
    """Where training begins. Rank 0 reads this, and sends it to the others."""

    keys: dict[str, str]
    preprocessing: Preprocessing
    checkpoint: Checkpoint | None = None


def _check_same(run: Run, planned: Plan) -> None:
    """Refuse a folder that holds anything but this very run."""
    remedy = "Choose another folder, or replace it with --overwrite."
    if not run.checkpoint_path.exists():
        if found := [path.name for path in run.outputs()]:
            raise PmaeError(f"{run.folder} holds {some(found)} and no checkpoint. {remedy}")
        return
    header = run.checkpoint.header
    if header["keys"] == planned.keys:
        if run.finished and not meets(run.precision, asked := planned.config.precision):
            raise PmaeError(f"{run.folder} was trained in {run.precision}, not {asked}.\n{remedy}")
        if run.stale and header["step"] < header["steps"]:
            raise PmaeError(
                f"{run.folder} was begun {FAULT}, so it cannot be resumed.\n"
                "Train it again: add --overwrite, or choose another folder."
            )
        run.warn_if_stale()
        return
    if run.probed:
        raise PmaeError(f"{run.folder} holds a run of 'pmae probe'. {remedy}")
    old, new = (
        c.of_role("training") | c.of_role("evaluation") for c in (run.usable_config, planned.config)
    )
    changes = [f"{name} {old[name]}, not {new[name]}" for name in old if old[name] != new[name]]
    if header["data"] != planned.data.fingerprint:
        changes.insert(0, "other images, labels or splits")
    if header["keys"]["training"] == planned.keys["training"] and run.finished:
        remedy = f"To score it in another way, use 'pmae evaluate {run.folder}'."
    differs = some(changes) or "other masks or starting weights, or another version of the method"
    raise PmaeError(f"{run.folder} holds a run with another config: {differs}.\n{remedy}")


def _interrupted(run: Run, planned: Plan) -> bool:
    """Whether `run` is an unfinished `planned`, which a command resumes even if it overwrites."""
    try:
        run = Run(run)  # the caller's must not remember a checkpoint that is then deleted
        return not (run.finished or run.stale) and run.checkpoint.header["keys"] == planned.keys
    except PmaeError:
        return False


def _check_spread(planned: Plan, world: World) -> None:
    config = planned.config
    batch = min(config.batch_size, len(planned.data.splits["train"][: config.limit]))
    if batch < world.size:
        raise PmaeError(
            f"{world.size} processes cannot share a batch of {batch} images. Start fewer, or "
            "raise batch_size."
        )
    if world.size > 1 and ":" in config.device:
        raise PmaeError(f"device {config.device} would put every process on one GPU. Use 'cuda'.")


def _describe_data(data: ImageSet, needs_masks: bool) -> list[str]:
    lines = describe(data)
    if needs_masks and data.masks is not None:
        bare = sum(not data.masks[row].any() for row in data.splits["train"])
        if bare:
            lines.append(f"Random patches are hidden in {plural(bare, 'image')} with no object.")
    return lines


def _announce(planned: Plan, trainer: Trainer) -> None:
    config = planned.config
    text = (
        f"Preset {config.preset}: {config.masking} masking at ratio {config.ratio}, "
        f"{config.epochs} epochs on {trainer.device}"
    )
    if trainer.method != "plain":
        text += f" ({trainer.method})"
    if trainer.world.size > 1:
        text += f" in {trainer.world.size} processes"
    if config.limit:
        text += f", at most {config.limit} images of a split"
    if trainer.step:
        text += f", resuming at step {trainer.step:,}"
    say(*_describe_data(planned.data, trainer.objective.needs_masks), f"{text}.")


def _start(run: Run, planned: Plan) -> Start:
    data, earlier = planned.data, planned.earlier
    if run.checkpoint_path.exists():
        return Start(planned.keys, run.preprocessing, run.checkpoint)
    if earlier:
        read: dict[str, Any] = {"levels": data.levels, "crop": data.cropped, "as_released": False}
        return Start(planned.keys, dataclasses.replace(earlier.preprocessing, **read))
    used = data.limited(planned.config.limit)
    return Start(planned.keys, Preprocessing.fit(used, planned.config.normalise))


def _as_stored(planned: Plan, stored: Preprocessing) -> Plan:
    """`planned` on a run's own scale and channels, which a file in no split may have changed."""
    if (planned.data.levels, planned.data.channels) == (stored.levels, stored.channels):
        return planned
    shape = dataclasses.replace(stored.shape, fixed=True)
    return dataclasses.replace(planned, data=load_dataset(planned.config, shape))


def _prepare(planned: Plan, start: Start, world: World) -> tuple[Trainer, Subset]:
    """A trainer in the state that `start` describes, and its training images."""
    config, used = planned.config, planned.data.limited(planned.config.limit)
    sample = Subset(used, used.splits["train"], start.preprocessing, pick_device(config.device))
    earlier = planned.earlier.checkpoint if planned.earlier else None
    trainer = Trainer(config, sample, world, start.checkpoint or earlier)
    if start.checkpoint:
        start.checkpoint.restore(trainer.objective, trainer.optimisers, trainer.traces)
        trainer.step = start.checkpoint.header["step"]
        trainer.update.restore(start.checkpoint.header)
    elif earlier:
        trainer.objective.start_from(earlier)
    return trainer, sample


def _machine(run: Run, trainer: Trainer) -> dict[str, Any]:
    """What takes the steps. The run may have begun on another machine, and be scored on a third."""
    now = environment(trainer.device, trainer.dtype)
    now |= {"processes": trainer.world.size, "step": trainer.method}
    if not trainer.step:
        return now
    unknown = {"hardware": "an unknown machine", "precision": run.precision or now["precision"]}
    earlier = run.checkpoint.header.get("environment") or now | unknown
    if trainer.step == trainer.steps:
        return earlier
    hardware = dict.fromkeys([*earlier["hardware"].split(" + "), now["hardware"]])
    precision = precision_name(trainer.dtype, run.precision)
    return now | {"hardware": " + ".join(hardware), "precision": precision}


def _complete(
    run: Run, planned: Plan, start: Start, world: World, watch: Watch | None
) -> Tensor | None:
    """Train, and then score unless there is a `watch`. Return the vectors for the report."""
    planned = _as_stored(planned, start.preprocessing)
    config, data = planned.config, planned.data
    trainer, sample = _prepare(planned, start, world)
    clock = Clock(**start.checkpoint.header["clock"]) if start.checkpoint else Clock()
    if trainer.step < trainer.steps:
        trainer.prepare()
    _announce(planned, trainer)

    machine = _machine(run, trainer)
    identity = {"keys": planned.keys, "config": config.as_dict(), "environment": machine}
    header = {"precision": machine["precision"], MARK: run.stale}
    header |= place_in_header(run, config, data, start.preprocessing)
    train(trainer, run, identity | header, clock, watch)
    world.leave()
    if watch:
        return None
    write_pictures(run.pictures_path, make_pictures(trainer.objective, sample))
    encoder = trainer.objective.model.encoder
    earlier = read_snapshots(run, trainer.steps, encoder) if config.curve else []
    scored = fit_and_score(encoder, config, data, start.preprocessing, sample.device, earlier)
    write_scored(scored, data, run.folder, "", run.stamp(config, data))
    record = (
        identity | {"data": data.describe()} | scored.entries | describe_training(trainer, clock)
    )
    record["objective"] = trainer.objective.describe(sample.held_out(MEASURED_IMAGES))
    record["checks"] |= {MARK: True} if header[MARK] else {}
    record["evaluation_environment"] = environment(sample.device, torch.float32)
    write_record(run.result_path, record, run.folder)
    return scored.vectors


def _follow(planned: Plan, world: World) -> None:
    """Take rank 0's steps with it. This process needs the data, and not the run's folder."""
    if (start := world.broadcast()) is None:
        return
    if isinstance(start, PmaeError):
        world.leave()
        raise start
    if start.keys != planned.keys:
        raise PmaeError(
            f"Process {world.rank} has other images or settings than process 0. Give every "
            "machine the same data and the same command."
        )
    trainer, _ = _prepare(_as_stored(planned, start.preprocessing), start, world)
    while trainer.step < trainer.steps:
        trainer.train_step()


def _check_places(run: Run, overwrite: bool) -> None:
    for path, kind in run.places():
        check(path, kind, overwrite)


def _claim(run: Run, planned: Plan, overwrite: bool, held: ExitStack) -> Start | None:
    """Lock the folder for as long as `held`, and find where to start, unless it is finished."""
    if planned.earlier and planned.earlier.folder.resolve() == run.folder.resolve():
        raise PmaeError(
            f"init_from and out are both {run.folder}. Give the new run its own folder."
        )
    if state(run.checkpoint_path, "tensors") != "ours":  # refuse before the lock leaves a file
        _check_places(run, overwrite)
    held.enter_context(locked(run.folder))
    if overwrite and not _interrupted(run, planned):
        _check_places(run, overwrite)
        run.clear()
    _check_same(run, planned)
    if run.finished and run.result["data"]["classes"] != list(planned.data.classes):
        say("The classes have new names, so the run is scored again.")
        remove([(run.result_path, "record"), (run.report_path, "report")])
    if not run.finished:
        _check_places(run, overwrite)
    return None if run.finished else _start(run, planned)


def execute(
    planned: Plan,
    out: PathLike,
    overwrite: bool = False,
    world: World = SINGLE_PROCESS,
    report: bool = True,
    watch: Watch | None = None,
) -> Run:
    """Bring the folder `out` to the finished state of `planned`.

    With `watch`, only train, for as long as that agrees. Another call then scores.
    """
    run = Run(out)
    with ExitStack() as held:
        try:
            start = _claim(run, planned, overwrite, held)
        except PmaeError as error:  # the other processes are waiting to hear
            world.broadcast(error)
            world.leave()
            raise
        world.broadcast(start)
        vectors = _complete(run, planned, start, world, watch) if start else None
        if not start:
            world.leave()
            say(f"{run.folder} is finished. Use --overwrite to train it again.")
        run = Run(out)  # what was read before training is out of date
        if report and run.finished and not run.report_path.exists():
            from pmae.results.report import write_report

            data = _as_stored(planned, run.preprocessing).data
            write_report(run, data, pick_device(planned.config.device), None, vectors)
    return run


@default_modes()
def pretrain(
    dataset: PathLike | Config = "scenes",
    *,
    out: PathLike,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Pre-train an encoder, probe it, and leave a checkpoint, a record and a report in `out`.

    `dataset` is a name, a path or a whole `Config`, and `settings` are fields of `Config`. The
    same call resumes an interrupted run, and returns a finished one as it is. Under `torchrun` the
    processes share each batch, and all but the first return once the last step is taken.
    """
    config = dataset if isinstance(dataset, Config) else Config(dataset=dataset)
    overwrite, world = parse_flag("overwrite", overwrite), World.from_environment()
    with world.in_turn():
        planned = plan_in(out, config.replace(**settings), overwrite)
    _check_spread(planned, world)
    with world.joined(pick_device(planned.config.device)):
        if world.is_rank_zero:
            return execute(planned, out, overwrite, world)
        _follow(planned, world)
    return Run(out)
