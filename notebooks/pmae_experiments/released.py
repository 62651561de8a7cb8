"""`pmae.paper` of release 8facb5f, which named its experiments, in terms of today's notebooks."""

from collections.abc import Mapping, Sequence
from typing import Any

from pmae.config import Config
from pmae_experiments import claims, pages
from pmae_experiments.chapters import Notebook
from pmae_experiments.display import show
from pmae_experiments.published import Published
from pmae_experiments.results import Results
from pmae_experiments.running import complete, studies_of
from pmae_experiments.store import Store
from pmae_experiments.study import Study
from pmae_experiments.tables.claims import Tests, count_verdicts, verdicts_table
from pmae_experiments.tables.components import Rows

NAMES = (
    *("main_results", "masking_ratio", "training_curves"),
    *("pixel_vs_pc_target", "kernel_pca", "other_bases"),
)


class Claim(claims.Claim):
    def __init__(self, experiment: str, *claim: Any, **named: Any) -> None:
        super().__init__(*claim, **named)
        self.experiment = experiment


def claims_of(results: Mapping[str, Results]) -> list[Claim]:
    return [
        Claim(name, claim.text, claim.where, claim.higher, claim.lower, claim.benchmark)
        for name, one in results.items()
        for claim in one.claims
    ]


_DECLARED = {name: Notebook(name).declare() for name in NAMES}
for _variables in _DECLARED.values():  # the arms
    globals().update({name: value for name, value in _variables.items() if name.isupper()})
RATIOS = tuple(_DECLARED["main_results"]["ratios"])
KERNEL_RATIO = _DECLARED["kernel_pca"]["kernel_ratio"]
EXPERIMENTS = {name: variables["experiment"] for name, variables in _DECLARED.items()}
CLAIMS = claims_of({name: variables["results"] for name, variables in _DECLARED.items()})


def open_studies(
    name: str, configs: Sequence[Config], datasets: object, store: Store
) -> list[Study]:
    return studies_of(EXPERIMENTS[name], configs, datasets, store)


def conduct(name: str, configs: Sequence[Config], datasets: object, store: Store) -> list[Study]:
    complete(studies := open_studies(name, configs, datasets, store))
    return studies


def _tests(studies: Mapping[str, Sequence[Study]], claims: Sequence[Claim]) -> Tests:
    return [(c, studies[c.experiment]) for c in claims or CLAIMS if c.experiment in studies]


def claims_table(
    studies: Mapping[str, Sequence[Study]],
    published: Published,
    ours_too: bool = True,
    claims: Sequence[Claim] = (),
) -> Rows:
    return verdicts_table(_tests(studies, claims), published, ours_too)


def tally(studies: Mapping[str, Sequence[Study]], claims: Sequence[Claim] = ()) -> str:
    return count_verdicts(_tests(studies, claims))


class Chapter(Results):
    def __init__(self, name: str, configs: Sequence[Config], datasets: object = None) -> None:
        super().__init__(name, EXPERIMENTS[name], configs, datasets)
        self.claims = [claim for claim in CLAIMS if claim.experiment == name]
        complete(self.studies)

    figure, comparison, results = pages.figure, pages.comparison, pages.scores
    tuning, pictures, not_run = pages.tuning, pages.pictures, pages.not_run

    def verdicts(self) -> None:
        show(pages.verdicts(self))
