"""What the chapters on objects show. An experiment that was left out shows nothing."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence

from pmae_experiments.design import Arm
from pmae_experiments.display import Text, paragraph, picture, show, table
from pmae_experiments.findings import listed
from pmae_experiments.objects.study import ObjectStudy
from pmae_experiments.pages import sources
from pmae_experiments.plots import objects as plots
from pmae_experiments.results import Results
from pmae_experiments.tables import objects as tables
from pmae_experiments.tables.components import Rows, arithmetic_table

Arms = Mapping[str, Arm] | Iterable[Arm]  # under titles of the caller's, or their own
TASKS = {
    "inpainting": "Hidden objects",
    "context": "Hidden partners",
    "prompting": "Answers to prompts",
}
LOOK_FOR = {
    "inpainting": "Grey squares in the top row are hidden. Find a large object that is wholly "
    "hidden, and see down its column whether a model paints one in its colour, or only a blur.",
    "context": "The grey square hides the partner. See whether a model paints the shape of the "
    "large visible object there, in the opposite colour, as in the bottom row.",
    "prompting": "The lower right cell is hidden. See whether a model changes the lower left "
    "object as the top row changes its own.",
}


def _titled(arms: Arms) -> Mapping[str, Arm]:
    return arms if isinstance(arms, Mapping) else {arm.title: arm for arm in arms}


def _studies(results: Results) -> list[ObjectStudy]:
    return [study for study in results.studies if isinstance(study, ObjectStudy)]


def _sources(results: Results, study: ObjectStudy, arms: Iterable[Arm]) -> Text:
    records = {
        f"{study.name}, {arm.title}, seed {record['config']['seed']}": record
        for arm in arms
        for record in study.diagnosed(arm)
    }
    return sources(results.name, records, results.store)


def each(results: Results, rows: Callable[[ObjectStudy], Rows]) -> None:
    """A table for each data set."""
    show(*(table(rows(study)) for study in _studies(results)))


def say(results: Results, text: Callable[[ObjectStudy], str]) -> None:
    show(*(paragraph(text(study)) for study in _studies(results)))


def stages(results: Results) -> None:
    for study in _studies(results):
        show(table(tables.stages_table(study)), paragraph(tables.caption(study)))


def ablation(results: Results, arms: Arms) -> None:
    each(results, lambda study: tables.ablation_table(study, _titled(arms)))


def by_object_ratio(results: Results) -> None:
    for study in _studies(results):
        description = "Accuracy with few labels, and right partners, by object ratio"
        figure = picture(plots.by_object_ratio(study), description)
        show(figure, _sources(results, study, study.by_object_ratio().values()))


def _errors(study: ObjectStudy, arms: Mapping[str, Arm], part: str) -> str:
    if part != "inpainting":
        return ""
    errors = [
        f"{study.marks(arm, part, 'rmse')[0]:.1f} for “{title}”" for title, arm in arms.items()
    ]
    return f"Where the rows look alike, go by their errors over all images: {listed(errors)}."


def paintings(results: Results, part: str, arms: Arms | None = None) -> None:
    """Those of the first seed, by default for every method that paints."""
    for study in _studies(results):
        shown = _titled(arms or filter(study.paints, study.arms))
        found = {textwrap.fill(t, 12): study.paintings(arm, part) for t, arm in shown.items()}
        if all(found.values()):
            rows = f"The rows are: given; {'; '.join(shown)}; true."
            figure = picture(plots.paintings(found), f"{TASKS[part]} of {study.name}. {rows}")
            show(
                figure,
                paragraph(LOOK_FOR[part], _errors(study, shown, part)),
                _sources(results, study, shown.values()),
            )


def arithmetic(*results: Results) -> None:
    show(table(arithmetic_table([study for one in results for study in one.studies])))


def printed(results: Results, numbers: Sequence[int]) -> None:
    """The second paper's own tables of these numbers."""
    show(table(tables.published_table(results.published, [f"table {n}" for n in numbers])))
