"""`pmae.paper.objects` of release 8facb5f, in terms of today's notebooks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pmae.config import Config
from pmae_experiments import pages as shared
from pmae_experiments.chapters import Notebook
from pmae_experiments.design import Arm
from pmae_experiments.display import Text, paragraph
from pmae_experiments.notebook import project_store
from pmae_experiments.objects import pages
from pmae_experiments.objects.study import ObjectStudy
from pmae_experiments.released import claims_of
from pmae_experiments.results import Results
from pmae_experiments.running import complete, require_scenes
from pmae_experiments.store import Store

NOTEBOOKS = {
    "object_masking": ("two_stages", "ablations"),
    "visual_prompting": ("context", "prompting"),
}
_DECLARED = {name: Notebook(name).declare() for name in NOTEBOOKS}
for _variables in _DECLARED.values():  # the arms
    globals().update({name: value for name, value in _variables.items() if name.isupper()})
_RESULTS = {title: _DECLARED[name][title] for name in NOTEBOOKS for title in NOTEBOOKS[name]}
OBJECT_RATIOS = tuple(_DECLARED["object_masking"]["object_ratios"])
EXPERIMENTS = {title: results.experiment for title, results in _RESULTS.items()}
CLAIMS = claims_of(_RESULTS)


class StagedStudy(ObjectStudy):
    def __init__(self, title: str, store: Store, base: Config, seeds: Sequence[int]) -> None:
        super().__init__(EXPERIMENTS[title], store, base, seeds)
        self.title = title


def _open(
    notebook: str, configs: Sequence[Config], datasets: object, store: Store
) -> dict[str, Results]:
    if notebook == "visual_prompting":
        require_scenes(configs, datasets)
    opened = {}
    for title in NOTEBOOKS[notebook]:
        results = opened[title] = Results(notebook, EXPERIMENTS[title], configs, datasets, store)
        results.studies = [StagedStudy(title, store, s.base, s.seeds) for s in results.studies]
        results.claims = [claim for claim in CLAIMS if claim.experiment == title]
    return opened


def open_staged(
    notebook: str, configs: Sequence[Config], datasets: object, store: Store
) -> dict[str, list[Any]]:
    return {title: r.studies for title, r in _open(notebook, configs, datasets, store).items()}


class StagedChapter:
    def __init__(self, name: str, configs: Sequence[Config], datasets: object = None) -> None:
        self._results = _open(name, configs, datasets, project_store())
        self._all = list(self._results.values())
        self.name, self.published = name, self._all[0].published
        self.studies = {title: results.studies for title, results in self._results.items()}
        complete([study for group in self.studies.values() for study in group])

    def each(self, title: str, rows: Callable[..., Any]) -> None:
        pages.each(self._results[title], rows)

    def say(self, title: str, text: Callable[..., str]) -> None:
        pages.say(self._results[title], text)

    def stages(self) -> None:
        pages.stages(self._results["two_stages"])

    def tuning(self, title: str, *arms: Arm) -> None:
        shared.tuning(self._results[title], *arms)

    def ablation(self, arms: Mapping[str, Arm]) -> None:
        pages.ablation(self._results["ablations"], arms)

    def ratios(self) -> None:
        pages.by_object_ratio(self._results["ablations"])

    def paintings(self, title: str, part: str, arms: Mapping[str, Arm] | None = None) -> None:
        pages.paintings(self._results[title], part, arms)

    def arithmetic(self) -> None:
        pages.arithmetic(*self._all)

    def verdicts(self, ours_too: bool = True) -> Text:
        return shared.verdicts(*self._all, ours_too=ours_too)

    def tally(self) -> Text:
        return paragraph(shared.tally(*self._all))

    def printed(self, *numbers: int) -> None:
        pages.printed(self._all[0], numbers)
