"""Exams: what a finished model paints, what its masks give away, and how few labels it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmae.config import Config
from pmae.data import ImageSet
from pmae.exams.candidate import Answers, Candidate
from pmae.exams.few_labels import few_labels
from pmae.exams.leak import leak
from pmae.exams.painting import context, inpainting, prompting
from pmae.files import digest
from pmae.run import Run

VERSION = 1  # raise this when a change to the code changes what an exam measures
PARTS: dict[str, Callable[[Candidate], Answers]] = {
    part.__name__: part for part in (inpainting, context, prompting, leak, few_labels)
}


@dataclass(frozen=True)
class Exam:
    parts: tuple[str, ...]
    pictures: bool = False  # keep a few of the paintings

    @property
    def key(self) -> str:
        return digest([VERSION, self.parts, self.pictures])

    def sit(
        self, run: Run, config: Config, data: ImageSet
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The `exam` entry of a record, and the pictures as `PART/ROW`."""
        candidate = Candidate(run, config, data)
        answers = {name: PARTS[name](candidate) for name in self.parts}
        entry = {name: answer.scores for name, answer in answers.items()}
        shown = {f"{n}/{row}": p for n, a in answers.items() for row, p in a.pictures.items()}
        return {"split": candidate.split, **entry}, shown if self.pictures else {}
