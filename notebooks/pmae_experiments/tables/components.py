"""The tables and sentences on the arms of an experiment, and on its set-up."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from pmae.config import Config
from pmae.errors import plural
from pmae.results.records import Record
from pmae.results.summary import BASELINES, imbalanced, metric_name
from pmae_experiments.claims import spread
from pmae_experiments.design import Arm, finetuning_recipe
from pmae_experiments.published import EPOCHS, TITLES, Method, Published, counterpart
from pmae_experiments.study import Study, score
from pmae_experiments.summaries import baseline_title, machine, over_seeds

Rows = list[list[str]]
PROBES = {"linear": "Linear", "mlp": "MLP", "knn": "k-NN", "finetune": "Fine-tuned"}
NOT_RUN = "not run"
SYMBOLS = {"gamma": "γ ×", "object_weight": "λ₁", "gan_weight": "λ₂"}


def named(setting: str | None, value: object) -> str:
    """A setting and its value."""
    name = SYMBOLS.get(setting or "", setting)
    return f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"


def scale(study: Study) -> str:
    config = study.first["config"]
    return f"{config['preset']}, {plural(config['epochs'], 'epoch')}"


def caption(study: Study, published: Published) -> str:
    """What a table of `study` holds."""
    record, theirs = study.first, counterpart(study.name)
    split, images = record["reported"]["split"], record["reported"]["images"]
    text = (
        f"{study.name}: {metric_name(record)} in percent on {images:,} {split} images, after the "
        f"preset {scale(study)}. A ± is the standard deviation over the seeds, of which there "
        f"{'is' if len(study.seeds) == 1 else 'are'} {len(study.seeds)}."
    )
    if not published.covers(study.name):
        return f"{text} The paper has no figures for this set."
    text += f" Published figures are after {EPOCHS} epochs of {TITLES[theirs]}"
    if theirs != study.name:
        text += ", which has the same source images under another split"
    return f"{text}."


def _setting(study: Study, arm: Arm) -> str:
    config = study.finals(arm)[0]["config"]
    if arm.tunes in (None, "ratio"):
        return str(config["ratio"])
    return f"{config['ratio']}\n{named(arm.tunes, config[arm.tunes])}"


def results_table(study: Study, published: Published) -> Rows:
    """Each arm by each probe, above the baselines."""
    probes = [probe for probe in PROBES if probe != "finetune" or study.experiment.finetuned]
    rows = [[study.name, "Our ratio", *(PROBES[probe] for probe in probes)]]
    for arm in study.experiment.arms:
        ran = arm in study.arms
        ratio = published.ratio(study.name, arm.published)
        theirs_too = f"\ntheirs {ratio:g}" if ratio else ""
        rows.append([arm.title, (_setting(study, arm) if ran else "") + theirs_too])
        for probe in probes:
            theirs = published.accuracy(study.name, arm.published, probe)
            note = "" if theirs is None else f"\npublished {theirs:.1f}"
            rows[-1].append((over_seeds(study.scores(arm, probe)) if ran else NOT_RUN) + note)
    rows.append(["Baselines"])
    for name in ("edges", *BASELINES):
        title = baseline_title(name, study.first)
        cells = {"linear": over_seeds(study.baseline(name))}
        if name == "untrained" and "finetune" in probes:
            records = study.from_scratch()
            cells["finetune"] = over_seeds([score(record, "finetune") for record in records])
        rows.append([title, "", *(cells.get(probe, "") for probe in probes)])
    return rows


def protocols_table(study: Study) -> Rows:
    """The linear probe in each of its forms, and the scores that an imbalanced set needs."""
    split = study.first["reported"]["split"]
    columns = {
        f"{protocol}\n{tokens}": ("scores_by_pooling", pooling, probe, split)
        for probe, protocol in (("linear", "Logistic"), ("linear_sgd", "The paper's SGD"))
        for pooling, tokens in (("cls", "[CLS]"), ("mean", "mean"))
    }
    if imbalanced(study.first):
        for metric, title in (("balanced_accuracy", "Balanced accuracy"), ("auc", "AUC")):
            columns[f"{title}\nlogistic"] = ("scores", "linear", metric, split)

    def cell(records: Sequence[Record], path: tuple[str, str, str, str]) -> str:
        values = [record[path[0]][path[1]][path[2]][path[3]] for record in records]
        return "n/a" if None in values else over_seeds(values)

    body = [
        [arm.title, *(cell(study.finals(arm), path) for path in columns.values())]
        for arm in study.arms
    ]
    return [[study.name, *columns], *body]


def tuning_table(studies: Sequence[Study], arm: Arm) -> Rows:
    """The validation score of each candidate with the first seed, by which one was chosen."""
    rows = [
        [
            f"{arm.title}\non validation, first seed",
            *(named(arm.tunes, value) for value in arm.candidates),
        ]
    ]
    for study in studies:
        if arm in study.left_out:
            rows.append([study.name, *[NOT_RUN] * len(arm.candidates)])
            continue
        (chosen,) = study.choice(arm).values()
        cells = [
            over_seeds(scores[:1]) + ("\nchosen" if value == chosen else "")
            for value, scores in study.sweep_scores(arm).items()
        ]
        rows.append([study.name, *cells])
    return rows


def ratios_table(studies: Sequence[Study], published: Published) -> Rows:
    """The best ratio of each method in the authors' code, and ours on the same source images."""
    methods = {
        "MAE": ("MAE", "oracle", "pixels"),
        "PMAE\npixel target": ("PMAE", "oracle", "pixels"),
        "PMAE\ncomponent target": ("PMAE", "oracle", "components"),
    }
    rows = [["The authors' best ratio", *methods]]
    for name, title in TITLES.items():
        rows.append([title])
        for method in methods.values():
            own = [
                f"\nours {study.choice(arm)['ratio']:g}"
                for study in studies
                for arm in study.arms
                if (counterpart(study.name), arm.published) == (name, method)
            ]
            rows[-1].append(f"{published.ratio(name, method)}{''.join(own[:1])}")
    return rows


def sensitivity_table(studies: Sequence[Study]) -> Rows:
    """The paper's figure 6, on the right: how far the score moves with the ratio."""
    rows = [["Over the ratios\non validation", "Mean", "Standard deviation", "Best less worst"]]
    for study in studies:
        rows.append([f"{study.name}, {plural(len(study.sweep_seeds), 'seed')}"])
        for arm in study.experiment.swept:
            by_seed = list(zip(*study.sweep_scores(arm).values(), strict=True))
            means = [statistics.fmean(scores) for scores in by_seed]
            ranges = [max(scores) - min(scores) for scores in by_seed]
            cells = map(over_seeds, (means, spread(arm).ours(study), ranges))
            rows.append([arm.method, *cells])
    return rows


def round_trip_table(studies: Sequence[Study], arm: Arm) -> Rows:
    """What going to the coefficients and back loses, as a share of the images' squared length."""
    rows = [["Round-trip error", *(f"γ × {value:g}" for value in arm.candidates)]]
    for study in (study for study in studies if arm in study.arms):
        errors = (records[0]["objective"] for records in study.sweep(arm).values())
        rows.append([study.name, *(f"{entry['round_trip_error']:.1%}" for entry in errors)])
    return rows


def headline(studies: Sequence[Study]) -> str:
    """The paper's central comparison on each data set, in a sentence."""
    arms = {arm.published: arm for arm in studies[0].arms}
    pmae, mae = (arms[method, "oracle", "pixels"] for method in ("PMAE", "MAE"))
    pairs = (
        f"{over_seeds(study.scores(pmae))} against {over_seeds(study.scores(mae))} on {study.name}"
        for study in studies
    )
    return (
        "By linear probe, in percent and each at its best ratio, components (PMAE) against patches "
        f"(MAE) score {'; '.join(pairs)}."
    )


def coverage(studies: Sequence[Study]) -> str:
    """Which data sets the verdicts are about, and which of the paper's they leave out."""
    names = [study.name for study in studies]
    text = f"The claims are tested on {', '.join(names)}."
    absent = [title for name, title in TITLES.items() if name not in names]
    return f"{text} Not run, of the paper's own sets: {', '.join(absent)}." if absent else text


def not_run_table(studies: Sequence[Study], published: Published) -> Rows:
    """The paper's own linear figures, in each cell that these studies do not fill."""
    arms = [arm for arm in studies[0].experiment.arms if arm.published]
    done = {s.name for s in studies if s.first["config"]["epochs"] >= EPOCHS}
    names = [name for name in TITLES if name not in done]
    rows = [[f"Published\n{EPOCHS} epochs", *(TITLES[name] for name in names)]]
    for arm in arms:
        figures = [published.accuracy(name, arm.published, "linear") for name in names]
        rows.append([arm.title, *("none" if x is None else f"{x:.1f}" for x in figures)])
    return [*rows, ["Ours", *[NOT_RUN] * len(names)]] if names else [["We ran every one."]]


def scale_table(studies: Sequence[Study]) -> Rows:
    """The data and the budget of each study."""
    rows = [["Data set", "Train", "Val", "Test", "Pixels a side", "Epochs", "Images seen"]]
    for record in (study.first for study in studies):
        data, config = record["data"], record["config"]
        sizes = [min(data[s], config["limit"] or data[s]) for s in ("train", "val", "test")]
        numbers = [*sizes, config["image_size"], config["epochs"], record["images_seen"]]
        rows.append([data["name"], *(f"{number:,}" for number in numbers)])
    return rows


def _settings(config: Mapping[str, Any], recipe: Mapping[str, Any]) -> dict[str, str]:
    def shape(part: str) -> str:
        depth, width, heads = (config[f"{part}{name}"] for name in ("depth", "width", "heads"))
        return f"{plural(depth, 'layer')} of {width}, {plural(heads, 'head')}"

    muon = f"Muon {config['muon_lr']:g}, " if config["optimizer"] == "muon" else ""
    return {
        "Encoder": shape(""),
        "Decoder": shape("decoder_"),
        "Patch": f"{config['patch_size']} px",
        "Optimiser": f"{muon}AdamW {config['lr']:g}",
        "Batch": str(config["batch_size"]),
        "Smallest crop": f"{config['crop_area']:.0%}",
        "Features": {"cls": "[CLS]", "mean": "mean", "auto": "the better"}[config["pooling"]],
        "Fine-tuning": f"{plural(recipe['epochs'], 'epoch')}, batch {recipe['batch_size']}\n"
        f"base rate {recipe['base_lr']:g}, mixup {recipe['mixup']:g}",
    }


def settings_table(study: Study) -> Rows:
    """The model and its training, beside those of the preset `paper`."""
    record = study.finetuned(next(iter(study.experiment.finetuned)))[0]
    ours = _settings(record["config"], record["scores"]["finetune"]["recipe"])
    theirs = _settings(Config(preset="paper").as_dict(), asdict(finetuning_recipe("paper", 0)))
    header = ["", f"Here: {record['config']['preset']}", "The preset paper"]
    return [header, *([name, ours[name], theirs[name]] for name in ours)]


def arithmetic_table(studies: Sequence[Study]) -> Rows:
    """The precision in which each method's runs on test were pre-trained."""
    used: dict[str, dict[str, str]] = {}
    for study in studies:
        for arm in study.arms:
            kinds = sorted({record["environment"]["precision"] for record in study.finals(arm)})
            used.setdefault(arm.title, {})[study.name] = " and ".join(kinds)
    names = list(dict.fromkeys(study.name for study in studies))
    rows = [[title, *(sets.get(name, NOT_RUN) for name in names)] for title, sets in used.items()]
    return [["Arithmetic", *names], *rows]


def machines_table(studies: Sequence[Study]) -> Rows:
    """Where the pre-training was done, with each run counted once."""
    runs = {r["keys"]["training"]: r for study in studies for r in study.records()}.values()
    rows = [["Machine", "Runs", "Hours of pre-training"]]
    for name in sorted({machine(record) for record in runs}):
        seconds = [record["training_seconds"] for record in runs if machine(record) == name]
        rows.append([name, str(len(seconds)), f"{sum(seconds) / 3600:.1f}"])
    return rows


def planned_table(
    planned: Sequence[tuple[Method, Config]], records: Sequence[Record | None], published: Published
) -> Rows:
    """Each method of a plan over the seeds that have a record, beside the published figure."""
    groups: dict[tuple[str, Method, object], list[Record]] = {}
    for (method, config), record in zip(planned, records, strict=True):
        found = groups.setdefault((config.dataset, method, config.ratio), [])
        if record:
            found.append(record)
    rows = [["Method", f"Published\n{EPOCHS} epochs", "Ours\nSGD", "Ours\nlogistic", "Pixels"]]
    for (dataset, method, ratio), found in groups.items():
        if (heading := [TITLES.get(dataset, dataset)]) not in rows:
            rows.append(heading)
        theirs = published.accuracy(dataset, method, "linear")
        title = f"{method[0]}, ratio {ratio}\ntarget: {method[2]}"
        ours = [NOT_RUN] * 3
        if found:
            epochs = plural(found[0]["config"]["epochs"], "epoch")
            machines = "; ".join(sorted({machine(record) for record in found}))
            title += f"; {epochs}, {plural(len(found), 'seed')}; {machines}"
            ours = [
                over_seeds([score(r, p) for r in found]) for p in ("linear_sgd", "linear", "pixels")
            ]
        rows.append([title, "none" if theirs is None else f"{theirs:.1f}", *ours])
    return rows
