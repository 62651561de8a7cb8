"""Encoders whose runs were not kept, as runs that can be scored, examined and fine-tuned.

Their folder has `trained.json`, which lists each by its training key, and `NAME/model.safetensors`.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from pmae.checkpoint import FORMAT_VERSION, write_tensors
from pmae.commands.planning import Plan
from pmae.data.preprocessing import Preprocessing
from pmae.device import pick_device
from pmae.files import read_json
from pmae.results.predictions import write_scored
from pmae.results.records import environment, write_record
from pmae.results.run import Run, locked, place_in_header
from pmae.results.stale import MARK
from pmae.scoring.scores import fit_and_score


@dataclass(frozen=True)
class Kept:
    path: Path
    steps: int
    environment: dict[str, Any]  # of its training

    @classmethod
    def find(cls, folder: Path, key: str) -> "Kept | None":
        listed = folder / "trained.json"
        if entry := listed.exists() and read_json(listed, 1)["encoders"].get(key):
            return cls(folder / entry.pop("folder") / "model.safetensors", **entry)
        return None

    def restore(self, planned: Plan, run: Run) -> Run:
        """Score it as `planned`, into `run`. The record's `weights` say where they came from."""
        config, data, content = planned.config, planned.data, self.path.read_bytes()
        stored, device = safetensors.torch.load(content), pick_device(config.device)
        preprocessing = Preprocessing.fit(data.limited(config.limit), config.normalise)
        identity = {"keys": planned.keys, "config": config.as_dict()}
        identity |= {"environment": self.environment}
        header = identity | place_in_header(run, config, data, preprocessing) | {MARK: False}
        header |= {"format_version": FORMAT_VERSION, "step": self.steps, "steps": self.steps}
        weights = {f"weights/model.encoder.{name}": w.float() for name, w in stored.items()}
        with locked(run.folder):
            run.clear()
            write_tensors(run.checkpoint_path, weights, header)
            scored = fit_and_score(Run(run).encoder(), config, data, preprocessing, device)
            write_scored(scored, data, run.folder, "", run.stamp(config, data))
            record = identity | {"data": data.describe()} | scored.entries
            record["images_seen"] = self.steps * config.batch_size
            record["evaluation_environment"] = environment(device, torch.float32)
            record["weights"] = {
                "file": Path(*self.path.parts[-3:]).as_posix(),
                "sha256": hashlib.sha256(content).hexdigest(),
                "stored_as": str(stored["cls_token"].dtype).removeprefix("torch."),
            }
            write_record(run.result_path, record, run.folder)
        return Run(run)
