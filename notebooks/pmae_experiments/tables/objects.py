"""The studies of object masking as rows of text."""

from collections.abc import Mapping, Sequence

from pmae.data.scenes import SHAPES
from pmae.errors import plural
from pmae.results.summary import BASELINES, imbalanced, metric_name
from pmae_experiments.design import Arm
from pmae_experiments.diagnostics.few_labels import EACH
from pmae_experiments.objects.study import ObjectStudy
from pmae_experiments.published import Published
from pmae_experiments.study import score
from pmae_experiments.summaries import baseline_title, over_seeds
from pmae_experiments.tables.components import Rows, named

FEW = f"Few labels\n{EACH} a class, tuned on all of val"
MARKS = {"colour": "Colour", "shape": "Shape", "both": "Both"}
CHANCE = [f"{100 / len(SHAPES) ** picks:.1f}" for picks in (1, 1, 2)]  # as many colours as shapes


def _chosen(study: ObjectStudy, arm: Arm) -> str:
    return "".join(f"\n{named(name, value)}" for name, value in study.choice(arm).items())


def _seeds(study: ObjectStudy) -> str:
    return f"A ± is the standard deviation over {plural(len(study.seeds), 'seed')}."


def caption(study: ObjectStudy) -> str:
    """What a table of `study`'s probes and paintings holds."""
    record, exam = study.first, study.diagnosed(study.arms[0])[0]["exam"]
    config = record["config"]
    probes = "There are no labels, and so no probes and no tuning."
    if study.labelled:
        split, images = record["reported"]["split"], record["reported"]["images"]
        probes = f"Scores are {metric_name(record)} in percent on {images:,} {split} images."
    return (
        f"{study.name} at {config['image_size']} px, preset {config['preset']}, "
        f"{plural(config['epochs'], 'epoch')} a stage. {probes} Paintings are of "
        f"{exam['inpainting']['images']:,} {exam['split']} images. {_seeds(study)}"
    )


def stages_table(study: ObjectStudy) -> Rows:
    def error(arm: Arm) -> str:
        return over_seeds(study.marks(arm, "inpainting", "rmse")) if study.paints(arm) else ""

    if not study.labelled:
        return [[study.name, "Painting error"], *([arm.title, error(arm)] for arm in study.arms)]
    split, uneven = study.first["reported"]["split"], imbalanced(study.first)

    def balanced(arm: Arm, group: str, name: str) -> list[str]:
        entries = (record[group][name] for record in study.finals(arm))
        return [over_seeds([e["balanced_accuracy"][split] for e in entries])] if uneven else []

    def few(arm: Arm, entry: str) -> list[str]:
        if not study.saturates:
            return []
        return [over_seeds(study.marks(arm, "few_labels", entry)) if entry else ""]

    more = ["Linear\nbalanced"] if uneven else []
    if study.saturates:
        more.append(FEW)
    rows = [[study.name, "Linear", *more, "Fine-tuned", "Painting error"]]
    for arm in study.arms:
        linear, tuned = (over_seeds(study.scores(arm, probe)) for probe in ("linear", "finetune"))
        more = balanced(arm, "scores", "linear") + few(arm, "accuracy")
        rows.append([arm.title + _chosen(study, arm), linear, *more, tuned, error(arm)])
    rows.append(["Baselines"])
    scratch = [score(record, "finetune") for record in study.from_scratch()]
    for name in BASELINES:
        title = baseline_title(name, study.first)
        probed = [over_seeds(study.baseline(name)), *balanced(study.arms[0], "baselines", name)]
        probed += few(study.arms[0], name if name == "untrained" else "")
        rows.append([title, *probed, over_seeds(scratch) if name == "untrained" else "", ""])
    rows.append(["Edge map", over_seeds(study.baseline("edges")), *[""] * (len(rows[0]) - 2)])
    return rows


def ablation_table(study: ObjectStudy, arms: Mapping[str, Arm]) -> Rows:
    rows = [[study.name, "Linear", FEW, "Right partner", "Painting error", "Detail"]]
    paths = [("context", "partner", "both"), ("inpainting", "rmse"), ("inpainting", "detail")]
    for title, arm in arms.items():
        figures = [
            study.scores(arm),
            study.few_labels(arm),
            *(study.marks(arm, *path) for path in paths),
        ]
        rows.append([title + _chosen(study, arm), *map(over_seeds, figures)])
    untrained = study.baseline("untrained"), study.marks(study.arms[0], "few_labels", "untrained")
    return [*rows, ["Untrained encoder, or chance", *map(over_seeds, untrained), CHANCE[2], "", ""]]


def really_hidden(study: ObjectStudy) -> Rows:
    rows = [["Objects asked for", "Really hidden", "Patches under them", "Random patches added"]]
    for ratio, arm in study.by_object_ratio().items():
        record = study.finals(arm)[0]
        found, whole = record["objective"], record["hidden_share"]["mean"]
        under = min(found["their_share"], whole)
        shares = ratio, found["objects_hidden"] / found["objects"], under, whole - under
        rows.append([f"{share:.0%}" for share in shares])
    return rows


def leak_table(study: ObjectStudy) -> Rows:
    """How often the hidden shape is named from the mask alone."""
    by_style = study.by_style()
    rows = [["Shape read from", *(f"Style {style}" for style in by_style), "Chance"]]
    masks = {"alone": "The object's patches alone", "topped_up": "With the random patches added"}
    for side in study.marks(study.experiment.leak[0], "leak", "by_grid")[0]:
        rows.append([f"{side}×{side} patches"])
        for name, title in masks.items():
            read = (study.marks(arm, "leak", "by_grid", side, name) for arm in by_style.values())
            rows.append([title, *map(over_seeds, read), CHANCE[1]])
    return rows


def cheating_table(study: ObjectStudy) -> Rows:
    """How often the model itself paints the right shape, with leader and partner both hidden."""
    by_style = study.by_style()
    rows = [["Shape painted under", *(f"Style {style}" for style in by_style), "Chance"]]
    for name in ("outlines", "squares"):
        read = (study.marks(arm, "context", name, "shape") for arm in by_style.values())
        rows.append([f"The pair's {name}", *map(over_seeds, read), CHANCE[1]])
    return rows


def tokenizer(study: ObjectStudy) -> str:
    arm = next(arm for arm in reversed(study.arms) if arm.settings.get("target") == "codes")
    found = study.finals(arm)[0]["objective"]["tokenizer"]
    return (
        f"On {found['images']:,} validation images, the tokenizer uses {found['codes_used']} of "
        f"its {found['codes']} codes, with a perplexity of {found['perplexity']:.0f}. Going to "
        f"codes and back leaves a root mean squared error of {found['rmse']:.1f} of 255, which is "
        f"{found['round_trip_error']:.1%} of the normalised images' squared length."
    )


def _marks(study: ObjectStudy, arm: Arm, *path: str) -> list[str]:
    return [over_seeds(study.marks(arm, *path, mark)) for mark in MARKS]


def _of_the_images(study: ObjectStudy, *path: str) -> list[str]:
    """Marks that no model has a part in."""
    return [f"{study.marks(study.arms[0], *path, mark)[0]:.1f}" for mark in MARKS]


def context_table(study: ObjectStudy) -> Rows:
    return [
        ["The partner is right in", *MARKS.values()],
        *([arm.title, *_marks(study, arm, "context", "partner")] for arm in study.arms),
        ["Baselines"],
        ["Chance", *CHANCE],
        ["A plain grey square", *_of_the_images(study, "context", "blank")],
        ["The true image", *_of_the_images(study, "context", "true")],
    ]


def prompting_table(study: ObjectStudy) -> Rows:
    groups = {
        "held_out": "Held-out answers",
        "held_out_recolour": "Of those, where the example changes the colour",
        "held_out_reshape": "Of those, where the example changes the shape",
        "seen": "Answers like those in training",
    }
    rows = [["The answer is right in", *MARKS.values()]]
    found = study.marks(study.arms[0], "prompting")[0]
    for group in (group for group in groups if group in found):
        rows.append([f"{groups[group]} ({found[group]['images']:,} grids)"])
        rows += [[a.title, *_marks(study, a, "prompting", group, "painted")] for a in study.arms]
    baselines = {
        "copy_example": "Copying the example's result",
        "copy_query": "Copying the query",
        "true": "The true image",
    }
    rows += [["Baselines, on the held-out answers"], ["Chance", *CHANCE]]
    for name, title in baselines.items():
        rows.append([title, *_of_the_images(study, "prompting", "held_out", name)])
    return rows


def paintings_caption(study: ObjectStudy) -> str:
    record = study.diagnosed(study.arms[0])[0]
    config, exam = record["config"], record["exam"]
    count = f"{exam['context']['images']:,} " if "context" in exam else ""
    return (
        f"In percent, on {count}{exam['split']} images of {study.name}, after the preset "
        f"{config['preset']} with {plural(config['epochs'], 'epoch')} a stage. {_seeds(study)}"
    )


def published_table(published: Published, sources: Sequence[str]) -> Rows:
    """The paper's own tables `sources`, which have the same columns."""
    entries = [row for row in published.objects if row["source"] in sources]
    measures = list(dict.fromkeys(row["measure"] for row in entries))
    rows = [["Published, not reproduced", *(name[0].upper() + name[1:] for name in measures)]]
    for source in sources:
        own = [row for row in entries if row["source"] == source]
        rows.append([f"{own[0]['benchmark']} (the paper's {source})"])
        for model in dict.fromkeys(row["model"] for row in own):
            values = {row["measure"]: row["value"] for row in own if row["model"] == model}
            rows.append([model, *(values[measure] for measure in measures)])
    return rows
