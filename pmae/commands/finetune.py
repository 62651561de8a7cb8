"""`finetune`: train a run's whole encoder with labels, by the recipe of Zhong et al. (2025)."""

import dataclasses
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from timm.optim import param_groups_layer_decay
from torch import Tensor, nn

from pmae.checkpoint import Checkpoint, write_checkpoint
from pmae.commands.evaluate import labelled_data, scored_record
from pmae.commands.export import FILES, our_recipe, timm_files, why_not_timm, write_folder
from pmae.config import Config, FinetuneConfig
from pmae.console import progress, say, warn
from pmae.data.batches import Batches, draw_boxes
from pmae.data.preprocessing import Normaliser, Subset
from pmae.device import (
    autocast,
    compute_dtype,
    default_modes,
    fused_attention_wins,
    keep_freed_memory,
    meets,
    pick_device,
    precision_name,
)
from pmae.errors import PmaeError
from pmae.model import TIMM_POOLING, Encoder, pool, use_fused_attention
from pmae.optim import Update
from pmae.outputs import CLASSIFIER, check
from pmae.randomness import Draws, Stream, seeded
from pmae.results.card import card
from pmae.results.classifiers import CHECKPOINT, POOLING, why_stale
from pmae.results.predictions import write_classifiers
from pmae.results.records import Record, evaluation_key, read_record, write_record
from pmae.results.run import PathLike, Run, file_stem, locked, results_in
from pmae.results.stale import MARK
from pmae.schedule import schedule, set_rates
from pmae.scoring.classifier import Classifiers, Head
from pmae.scoring.features import encode_splits, extract_features, labelled_samples
from pmae.scoring.metrics import score_entry
from pmae.settings import parse_settings, rules
from pmae.solvers import Labelled, headline, logistic, probabilities
from pmae.training.loop import check_finite

HEAD_STRENGTH = 0.1  # the C of the probe that the head starts as: soft, to bear crops and mixup
TOKENS_IN_A_PASS = {"cpu": 2**12, "cuda": 2**17}  # a larger batch accumulates its gradient
MOST_ACTIVATIONS = 2**27  # tokens × width × depth in a pass on a GPU: about 5 GB


def mix(images: Tensor, targets: Tensor, weight: float) -> tuple[Tensor, Tensor]:
    """Mixup: blend each image and its target with those of its neighbour in the batch."""
    return images.roll(1, 0).lerp(images, weight), targets.roll(1, 0).lerp(targets, weight)


def images_in_a_pass(config: Config, device: torch.device, micro_batch: int | None = None) -> int:
    tokens = TOKENS_IN_A_PASS[device.type]
    if device.type == "cuda":
        tokens = min(tokens, MOST_ACTIVATIONS // (config.width * config.depth))
    count = max(1, tokens // (config.patches + 1))
    return min(count, micro_batch or count)


def layerwise_optimiser(model: Encoder, recipe: FinetuneConfig) -> torch.optim.Optimizer:
    """AdamW whose rate shrinks by `layer_decay` with each layer down from the head."""
    groups = param_groups_layer_decay(
        model, recipe.weight_decay, model.no_weight_decay(), layer_decay=recipe.layer_decay
    )
    for group in groups:
        group["lr"] = recipe.base_lr * recipe.batch_size / 256 * group["lr_scale"]
    return torch.optim.AdamW(groups, fused=True)


class FineTuner:
    """A classifier in training, and the best of its epochs on validation so far."""

    def __init__(
        self,
        run: Run,
        config: Config,
        recipe: FinetuneConfig,
        train: Subset,
        micro_batch: int | None = None,
    ) -> None:
        self.config, self.recipe, self.data, self.device = config, recipe, train.data, train.device
        if self.device.type == "cpu":
            keep_freed_memory()

        def classifier() -> Encoder:
            with seeded(recipe.seed, Stream.FINETUNE):
                model = Encoder(config, self.data.channels, recipe.drop_path)
                if not recipe.from_scratch:
                    run.checkpoint.load_weights(model, "model.encoder.")
                model.reset_classifier(len(self.data.classes), TIMM_POOLING[POOLING])
            return model.to(self.device)

        self.train, self.dtype = train, compute_dtype(self.device, config.precision)
        self.precision: str | None = precision_name(self.dtype)
        self.model, self.best = classifier(), classifier()
        self.batches = Batches(self.data, train.rows, recipe.batch_size, recipe.seed, self.device)
        self.optimiser = layerwise_optimiser(self.model, recipe)
        self.update = Update([self.optimiser], self.device, self.dtype)
        self.pass_size = images_in_a_pass(config, self.device, micro_batch)
        self.normalise = Normaliser(train.preprocessing).to(self.device)
        self.labels = torch.tensor(self.data.labels).to(self.device)
        self.steps = recipe.epochs * self.batches.per_epoch
        self.traces = {
            "loss": torch.zeros(self.steps, device=self.device),
            "val": torch.zeros(recipe.epochs, dtype=torch.float64),
        }

    def train_step(self, step: int) -> None:
        recipe, rows = self.recipe, self.batches.rows(step)
        draws = Draws(recipe.seed, Stream.FINETUNE, step, self.device)
        flip = self.config.flip if recipe.flip is None else recipe.flip
        boxes = draw_boxes(draws, len(rows), recipe.crop_area, flip)
        images = self.batches.fetch(rows).augmented(boxes, self.normalise).images
        labels, multilabel = self.labels[rows], self.data.multilabel
        targets = (labels if multilabel else F.one_hot(labels, len(self.data.classes))).float()
        if recipe.mixup:
            images, targets = mix(images, targets, draws.host.beta(recipe.mixup, recipe.mixup))
        criterion = F.binary_cross_entropy_with_logits if multilabel else F.cross_entropy
        count = self.pass_size
        fused = fused_attention_wins(self.device, self.dtype, self.config.patches + 1)
        use_fused_attention(self.model.train(), fused)  # scoring has its own choice
        with seeded(recipe.seed, Stream.DROP_PATH, step):
            for part, target in zip(images.split(count), targets.split(count), strict=True):
                with autocast(self.device, self.dtype):
                    logits = self.model.head(pool(self.model.encode(part), POOLING))
                loss = criterion(logits.float(), target, reduction="sum") / len(rows)
                self.update.backward(loss)
                self.traces["loss"][step] += loss.detach()
        set_rates([self.optimiser], schedule((step + 0.5) / self.steps, recipe.warmup))
        self.update.apply()
        self.update.zero_grad()

    @torch.no_grad()
    def predict(self, model: Encoder, sample: Subset) -> Tensor:
        logits = model.head(extract_features(model, sample)[POOLING])
        return probabilities(logits, self.data.multilabel)

    @torch.no_grad()
    def head(self, val: Subset, labels: Tensor) -> Head:
        """That of the best epoch, calibrated on validation."""
        features = extract_features(self.best, val)[POOLING]
        weight, bias = (self.best.get_parameter(f"head.{name}") for name in ("weight", "bias"))
        return Head.calibrated(0 * features[0], weight.T, bias, Labelled(features, labels))

    @torch.no_grad()
    def _start_head(self, val: Subset, val_labels: Tensor) -> None:
        """Start the head as a linear probe. A small set has too few steps to learn one anew."""
        train = self.train, self.labels[self.train.rows]
        splits = encode_splits(self.model, {"train": train, "val": (val, val_labels)})[POOLING]
        classes = len(self.data.classes)
        affine = logistic(splits["train"], splits["val"], classes, (HEAD_STRENGTH,)).affine
        assert affine
        centre, weight, bias = affine
        self.model.head.load_state_dict({"weight": weight.T, "bias": bias - centre @ weight})

    def fit(self, val: Subset, val_labels: Tensor, path: Path) -> None:
        """Train, from the checkpoint at `path` if there is one, and save after each epoch."""
        both, done = nn.ModuleDict({"model": self.model, "best": self.best}), 0
        if path.exists():
            checkpoint = Checkpoint.read(path)
            checkpoint.restore(both, [self.optimiser], self.traces)
            self.update.restore(checkpoint.header)
            done, earlier = checkpoint.header["step"], checkpoint.header.get("precision")
            self.precision = earlier if done == self.steps else precision_name(self.dtype, earlier)
        else:
            self._start_head(val, val_labels)
        with progress("Fine-tuning", self.steps, "step", done, lasting=True) as bar:
            for step in range(done, self.steps):
                self.train_step(step)
                bar.update()
                epochs, within = divmod(step + 1, self.batches.per_epoch)
                if within:
                    continue
                check_finite(self.traces["loss"][: step + 1], 0, self.model)
                score = headline(self.predict(self.model, val), val_labels)
                if score >= self.traces["val"].max():
                    self.best.load_state_dict(self.model.state_dict())
                self.traces["val"][epochs - 1] = score
                bar.set_postfix(val=f"{score:.1f}", refresh=False)
                header = {"step": step + 1, "precision": self.precision, MARK: False}
                header |= self.update.header()
                write_checkpoint(path, header, both, [self.optimiser], self.traces)


def finetuning_precision(record: Record) -> str:
    """A record that does not say has only what was asked for, which may be `auto`."""
    return record["scores"]["finetune"].get("precision") or record["config"]["precision"]


def _folder(usual: Path, precision: str) -> Path:
    """`usual`, unless a fine-tuning in another precision than the one asked for is there."""
    apart, checkpoint = usual.with_name(f"{usual.name}-{precision}"), usual / CHECKPOINT
    found = [finetuning_precision(read_record(path)) for path in results_in(usual)]
    if not found and checkpoint.exists():
        found = [Checkpoint.read(checkpoint).header.get("precision", precision)]
    return usual if not apart.exists() and all(meets(p, precision) for p in found) else apart


@default_modes()
def finetune(run: PathLike, dataset: PathLike | None = None, **settings: Any) -> Record:
    """Fine-tune on `dataset`, or on the run's own data, and return the record.

    `settings` are the fields of `FinetuneConfig`, and those that `evaluate` takes. The record, and
    the classifier of the best epoch as a timm model, go to a folder under `RUN/finetune`. The same
    call resumes, and returns a finished record as it is.
    """
    run = Run(run)
    run.require_own_encoder("finetune")
    own = {name: settings.pop(name) for name in rules(FinetuneConfig) if name in settings}
    recipe = FinetuneConfig(**parse_settings(FinetuneConfig, own))
    # This one is not the run's: it may go with an edge loss, which fine-tuning does not have.
    passes = parse_settings(Config, {"micro_batch": settings.pop("micro_batch", None)})
    config = run.configure(dataset, **settings)
    data, device = labelled_data(run, config), pick_device(config.device)
    # A mirror may turn one class into another. What an earlier release began keeps its flips.
    earlier = run.finetune_folder / file_stem(data.name, recipe.key(data.fingerprint))
    if "flip" not in own and not earlier.exists():
        recipe = dataclasses.replace(recipe, flip=False)
    key = recipe.key(data.fingerprint)
    folder = _folder(run.finetune_folder / file_stem(data.name, key), config.precision)
    result = folder / f"result-{evaluation_key(config, data.fingerprint)}.json"
    with run.in_use(folder.name), locked(folder):
        finished = result.exists() and read_record(result)["data"]["classes"] == list(data.classes)
        if stale := why_stale(folder):
            if not finished:
                raise PmaeError(stale)
            warn(stale)
        if finished and ((folder / CLASSIFIER).exists() or not (folder / CHECKPOINT).exists()):
            say(f"{result} is finished.")
            return read_record(result)
        for name, kind in {CHECKPOINT: "tensors", **dict.fromkeys(FILES, "model")}.items():
            if not finished:
                check(folder / name, kind)
        used = data.limited(config.limit)
        samples = labelled_samples(used, run.preprocessing, device, config.score_test)
        tuner = FineTuner(run, config, recipe, samples.pop("train")[0], **passes)
        tuner.fit(*samples["val"], folder / CHECKPOINT)
        pairs = {name: (tuner.predict(tuner.best, s), y) for name, (s, y) in samples.items()}
        curve = tuner.traces["val"]
        record, scored = scored_record(run, config, data, reuse=True)
        assert scored.classifiers
        heads, about = {"finetuned": tuner.head(*samples["val"])}, scored.classifiers.about
        tuned = Classifiers(heads, scored.classifiers.familiar, about)
        write_classifiers(folder / CLASSIFIER, tuned, run.stamp(config, data))
        if finished:  # by a release that kept no classifier for `predict`
            return read_record(result)
        record["keys"]["finetune"] = key
        record["scores"]["finetune"] = score_entry(pairs) | {
            "epoch": len(curve) - int(curve.flip(0).argmax()),
            "val_by_epoch": curve.tolist(),
            "recipe": dataclasses.asdict(recipe),
            "precision": tuner.precision,
            MARK: False,
        }
        if reason := why_not_timm(run.preprocessing):
            say(f"The classifier is not written as a timm model: {reason}.")
        else:
            shape = our_recipe(config, data.channels, POOLING, len(data.classes))
            files = timm_files(tuner.best, shape, run.preprocessing, record)
            write_folder(folder, files, card(record, run.preprocessing, POOLING, True, None))
        record = write_record(result, record, folder)
    say(f"Wrote {folder}.")
    return record
