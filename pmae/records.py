"""Records: the small JSON files that hold a run's settings and results, and their keys."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

import pmae
from pmae.config import Config
from pmae.files import digest, read_json, write_json

FORMAT_VERSION = 1
# Raise one of these when a change to the code changes the results of an unchanged config.
TRAINING_VERSION = 1
EVALUATION_VERSION = 1

Record = dict[str, Any]


def training_key(config: Config, fingerprint: str, start: str | None = None) -> str:
    """Identifies the weights. `start` is the key of the run that they started from, if any."""
    values = config.deciding("training")
    if config.init_from:
        values["init_from"] = start
    return digest([TRAINING_VERSION, fingerprint, values])


def evaluation_key(config: Config, fingerprint: str) -> str:
    """Identifies how, and on which data, weights are scored."""
    return digest([EVALUATION_VERSION, fingerprint, config.deciding("evaluation")])


def record_keys(
    config: Config, fingerprint: str, start: str | None = None, masks: str | None = None
) -> dict[str, str]:
    """The `keys` entry of a record. `masks` is their fingerprint, which only objects depend on."""
    trained_on = f"{fingerprint}+{masks}" if config.masking == "object" else fingerprint
    return {
        "training": training_key(config, trained_on, start),
        "evaluation": evaluation_key(config, fingerprint),
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def environment(device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    """What a result was computed on."""
    return {
        "device": device.type,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        "threads": torch.get_num_threads(),
        "precision": "bf16" if dtype == torch.bfloat16 else "fp32",
        "python": platform.python_version(),
        "pmae": pmae.__version__,
        **{package: version(package) for package in ("torch", "timm")},
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def write_record(path: Path, record: Record) -> Record:
    """Write `record`, with its measurements rounded to six digits, and return what was written."""
    record = {"format_version": FORMAT_VERSION, **_rounded(record), "config": record["config"]}
    write_json(path, record)
    return record


def read_record(path: Path) -> Record:
    return read_json(path, FORMAT_VERSION)
