"""From a notebook's parameters to finished studies: count what is missing, say so, and train it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pmae.commands.planning import plan
from pmae.config import Config
from pmae.console import say
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.device import pick_device
from pmae.errors import PmaeError, plural
from pmae.scoring.scores import why_no_probes
from pmae.settings import as_list
from pmae.training.step import Trainer
from pmae_experiments.cost.flops import model_flops
from pmae_experiments.cost.timing import interleave
from pmae_experiments.design import CENTRAL_ONLY, PRESET, Experiment
from pmae_experiments.objects.design import ObjectExperiment
from pmae_experiments.objects.study import ObjectStudy
from pmae_experiments.store import Store
from pmae_experiments.study import Job, Study

SMOKE_SIZE = 32  # at 64 px a kernel basis takes minutes to fit
TIMED_IMAGES = 2048
SECONDS_OF_ANY_RUN = 4  # to read the data, and to write the checkpoint and the record


def bases_of(
    base: Config, datasets: object, usual: Sequence[str], decided: Iterable[str]
) -> list[Config]:
    """`base` for each data set that was asked for, or else for the `usual` ones."""
    if fixed := [setting for setting in decided if setting in base.given]:
        raise PmaeError(
            f"The experiment sets {fixed[0]} itself. Leave it out, or use notebooks/pretrain.ipynb "
            "for a run of your own design."
        )
    if base.preset == "smoke":
        base = base.replace(image_size=base.image_size or SMOKE_SIZE)
    if "dataset" in base.given:
        if datasets is not None:
            raise PmaeError("Give either dataset, or datasets as a list such as [cifar10, scenes].")
        datasets = [base.dataset]
    elif datasets is None:
        datasets = ["scenes"] if base.preset == "smoke" else usual
    if not as_list(datasets):
        raise PmaeError("datasets is empty. Give a list such as [cifar10, scenes].")
    return [base.replace(dataset=dataset) for dataset in dict.fromkeys(as_list(datasets))]


def require_scenes(configs: Sequence[Config], datasets: object = None) -> None:
    if any(base.dataset != "scenes" for base in bases_of(configs[0], datasets, ["scenes"], ())):
        raise PmaeError(
            "visual_prompting scores paintings by the rules of scenes, and of the grids made from "
            "it. Leave out dataset, or use notebooks/object_masking.ipynb for other images."
        )


def studies_of(
    experiment: Experiment, configs: Sequence[Config], datasets: object, store: Store
) -> list[Study]:
    """A study of `experiment` for each data set. `configs` differ in their seeds alone."""
    first, seeds = configs[0], [config.seed for config in configs]
    if isinstance(experiment, ObjectExperiment):
        usual = [experiment.needs] if experiment.needs else experiment.datasets
        bases = bases_of(first, datasets, usual, experiment.method)
        if experiment.needs:
            bases = [base for base in bases if base.dataset == experiment.needs]
            bases = [base.replace(dataset=name) for base in bases for name in experiment.datasets]
        return [ObjectStudy(experiment, store, base, seeds) for base in bases]
    named = "dataset" in first.given or datasets is not None
    central = CENTRAL_ONLY if first.preset == PRESET and not named else ()
    return [
        Study(experiment, store, base, seeds, base.dataset in central)
        for base in bases_of(first, datasets, experiment.datasets, experiment.method)
    ]


class Pace(NamedTuple):
    flops: float  # a second, in whole steps
    channels: int


def _pace(study: Study) -> Pace:
    """Time a few steps. This also refuses data on which the experiment could not be scored."""
    base = study.base
    planned = plan(base.replace(masking="patch", components=None, ratio=0.1, compile=False))
    config, data = planned.config, planned.data.limited(planned.config.limit)
    if study.needs_labels and (reason := why_no_probes(data)):
        raise PmaeError(f"Cannot compare methods on {data.name}: {reason}.")
    data, device = data.limited(max(TIMED_IMAGES, config.batch_size)), pick_device(config.device)
    train = Subset(data, data.splits["train"], Preprocessing.fit(data), device)
    trainer = Trainer(config.replace(epochs=10_000), train)
    seconds = min(interleave({"step": trainer.train_step}, 3, 0.1, device)["step"])
    return Pace(trainer.batches.size * model_flops(config, data.channels) / seconds, data.channels)


def _seconds(study: Study, job: Job, pace: Pace, pretrain: bool) -> float:
    config = study.source.resolve(job.config)
    assert config.epochs
    images = min(study.source.train, config.limit or study.source.train)
    unmasked = model_flops(config, pace.channels, masked=False)
    # Probing is about a third of an epoch for each encoder that is run over the images.
    encoders = (3 if config.probes == "all" else 1) + (4 if config.curve else 0)
    after = (job.recipe.epochs if job.recipe else 0) + encoders / 3
    before = config.epochs * model_flops(config, pace.channels) if pretrain else 0
    return SECONDS_OF_ANY_RUN + images * (before + after * unmasked) / pace.flops


class Workload(NamedTuple):
    pretrainings: int = 0
    finetunings: int = 0
    seconds: float = 0.0

    def plus(self, other: "Workload") -> "Workload":
        return Workload._make(a + b for a, b in zip(self, other, strict=True))

    def __str__(self) -> str:
        if not any(self):
            return "Every run has a record, so there is nothing to train."
        minutes = max(1, round(self.seconds / 60))
        time = f"{minutes} min" if minutes < 120 else f"{minutes / 60:,.0f} hours"
        return (
            f"To train: {plural(self.pretrainings, 'run')} of pre-training and "
            f"{self.finetunings} of fine-tuning. That may take about {time} on this machine."
        )


def workload(studies: Iterable[Study]) -> Workload:
    """What is missing, with a run that several studies share counted once.

    Where a sweep has yet to choose, the count may be off by the few runs that its choice shares.
    """
    paces: dict[str, Pace] = {}
    seen: set[tuple[str, ...]] = set()
    pretrainings = finetunings = 0
    seconds = 0.0
    for study in studies:
        for job in study.missing():
            keys = study.source.keys(*job)
            whole, weights = tuple(keys.values()), (keys["training"],)
            if whole in seen:
                continue
            if study.name not in paces:
                paces[study.name] = _pace(study)
            trained = study.store.has_weights(study.source, job.config, job.after)
            pretrain = weights not in seen and not trained
            seen |= {whole, weights}
            pretrainings += pretrain
            finetunings += job.recipe is not None
            seconds += _seconds(study, job, paces[study.name], pretrain)
    return Workload(pretrainings, finetunings, seconds)


def announce(studies: Sequence[Study]) -> None:
    if any(left := workload(studies)):
        say(str(left))


def train(study: Study, jobs: Iterable[Job] | None = None) -> None:
    """Make the records that are missing, of `jobs` or of all."""
    for job in study.missing(jobs):
        study.store.obtain(job.config, recipe=job.recipe, after=job.after, exam=job.exam)
