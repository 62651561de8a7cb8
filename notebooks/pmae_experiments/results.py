"""`Results`: an experiment's runs, trained where they have no record, as DataFrames."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from pmae.config import Config
from pmae.errors import PmaeError
from pmae_experiments.claims import Claim
from pmae_experiments.design import Experiment
from pmae_experiments.notebook import project_data, project_store
from pmae_experiments.published import Published
from pmae_experiments.running import announce, studies_of, train
from pmae_experiments.store import Store
from pmae_experiments.study import Study, score


class Results:
    """Making one reads no data and trains nothing: `sweep` and `final` do.

    `name` is the notebook's, and `configs` differ in their seeds alone.
    """

    def __init__(
        self,
        name: str,
        experiment: Experiment,
        configs: Sequence[Config],
        datasets: object = None,
        store: Store | None = None,
    ) -> None:
        self.name, self.experiment = name, experiment
        self.configs, self.datasets, self.store = configs, datasets, store or project_store()
        self.claims: Sequence[Claim] = ()
        self._announced = False

    @cached_property
    def studies(self) -> list[Study]:
        """One for each data set. They hold the whole records."""
        return studies_of(self.experiment, self.configs, self.datasets, self.store)

    @cached_property
    def published(self) -> Published:
        return Published(project_data(""))

    def _announce(self) -> None:
        if not self._announced:
            announce(self.studies)
        self._announced = True

    def choose(self, best: pd.DataFrame) -> None:
        """Give each arm in these rows of a `sweep` the value of its row."""
        if best.duplicated(["dataset", "arm"]).any():
            raise PmaeError("Choose one row of the sweep for each data set and arm.")
        for row in best.to_dict("records"):
            for study in self.studies:
                if study.name == row["dataset"]:
                    study.chosen[row["arm"]] = {row["setting"]: row["value"]}

    def sweep(self, every_seed: bool = False) -> pd.DataFrame:
        """A row for each candidate of each tuned arm, with the first seed. Test is not scored.

        With `every_seed`, the experiment's `swept` arms have their other seeds too.
        """
        self._announce()
        rows = []
        for study in self.studies:
            train(study, None if every_seed else study.trials())
            for arm in study.tuned():
                for value, records in study.sweep(arm, every_seed).items():
                    run = study.name, arm.title, arm.tunes, value
                    rows += [(*run, r["config"]["seed"], score(r, split="val")) for r in records]
        columns = ["dataset", "arm", "setting", "value", "seed", "linear_val"]
        return pd.DataFrame(rows, columns=columns).astype({"linear_val": float})

    def final(self, best: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each arm and seed, at the values in `best`. Only these runs score test."""
        if best is not None:
            self.choose(best)
        self._announce()
        rows = []
        for study in self.studies:
            train(study)
            for arm in study.arms:
                for seed in study.seeds:
                    run = {"dataset": study.name, "arm": arm.title, "seed": seed}
                    rows.append(run | study.measurements(arm, seed))
        return pd.DataFrame(rows)
