"""The edge map's record for a data set. It depends on no run, so records without it share one."""

from pathlib import Path

import torch

from pmae import solvers
from pmae.commands.planning import plan
from pmae.config import EVALUATION_VERSION, Config
from pmae.data.preprocessing import Preprocessing
from pmae.device import pick_device
from pmae.files import digest
from pmae.objectives.edges import EdgeLoss
from pmae.results.records import Record, environment, read_record, write_record
from pmae.scoring.baselines import on_edges
from pmae.scoring.features import labelled_samples
from pmae_experiments.store import Store

DECIDING = ("image_size", "limit", "normalise")


def place_of(record: Record) -> Path:
    """Within a store: that of the edge map on this record's data."""
    settings = [record["config"][name] for name in DECIDING]
    versions = [EVALUATION_VERSION, EdgeLoss.version, solvers.VERSIONS["linear"]]
    key = digest([versions, record["data"]["fingerprint"], settings])
    return Path(record["data"]["name"], "edges", f"{key}.json")


def edge_record(store: Store, record: Record) -> Record:
    """A record with the edge map among its `baselines`: this one, or else one of its own."""
    if "edges" in record["baselines"]:
        return record
    if found := store.locate(path := place_of(record)):
        return read_record(found)
    stored = Config(**record["config"])
    settings = {name: getattr(stored, name) for name in (*DECIDING, "patch_size")}
    config = Config(preset="paper", masking="patch", **stored.of_role("data") | settings)
    data, device = plan(config).data.limited(config.limit), pick_device(config.device)
    samples = labelled_samples(data, Preprocessing.fit(data, config.normalise), device, True)
    made = {
        "keys": {"edges": path.stem},
        "config": {name: record["config"][name] for name in ("dataset", *DECIDING)},
        "data": record["data"],
        "scores": {},
        "baselines": {"edges": on_edges(config, samples).entry},
        "environment": environment(device, torch.float32),
    }
    folder = store.results if store.publish else store.runs / "records"
    return write_record(folder / path, made)


def with_edge_map(store: Store, record: Record) -> Record:
    """A copy of `record` that has the edge map among its baselines."""
    edges = edge_record(store, record)["baselines"]["edges"]
    return record | {"baselines": record["baselines"] | {"edges": edges}}
