"""Records: the small JSON files that hold a run's settings and results, and their keys."""

import functools
import json
import platform
import subprocess
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path
from typing import Any

import torch

import pmae
from pmae import solvers
from pmae.bases import PCA
from pmae.config import EVALUATION_VERSION, TRAINING_VERSION, Config
from pmae.device import precision_name
from pmae.errors import PmaeError
from pmae.files import digest, json_bytes, raised, read_json, write_json
from pmae.maskings import version_of
from pmae.outputs import writing
from pmae.scoring import public

FORMAT_VERSION = 1
SOURCE = Path(pmae.__file__).parent.parent
ARCHIVED_COMMIT = "$Format:%H$"  # `git archive` fills this in

Record = dict[str, Any]


def training_key(config: Config, fingerprint: str, start: str | None = None) -> str:
    """Identifies the weights. `start` is the key of the run that they started from, if any."""
    values = config.deciding("training")
    if config.init_from:
        values["init_from"] = start
    return digest(
        [TRAINING_VERSION, fingerprint, values | raised(**config.objective.versions(config))]
    )


def evaluation_key(config: Config, fingerprint: str) -> str:
    """Identifies how, and on which data, weights are scored."""
    versions = {"linear": solvers.VERSIONS["linear"]}
    if config.probes == "all":
        versions = solvers.VERSIONS | {"pixels": version_of(PCA)}
    versions |= {"public": public.VERSION} if config.compare else {}
    values = config.deciding("evaluation") | raised(**versions)
    return digest([EVALUATION_VERSION, fingerprint, values])


def record_keys(
    config: Config, fingerprint: str, start: str | None = None, masks: str | None = None
) -> dict[str, str]:
    """The `keys` entry of a record. `masks` is their fingerprint, which only objects depend on."""
    trained_on = f"{fingerprint}+{masks}" if config.objective.needs_masks else fingerprint
    return {
        "training": training_key(config, trained_on, start),
        "evaluation": evaluation_key(config, fingerprint),
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def _git(*words: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(SOURCE), *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@functools.cache
def commit() -> str | None:
    """The commit that this code comes from, with `-dirty` if it was changed since.

    An archive, a clone and an install from git each say so in their own way. A bare copy does not.
    """
    if not ARCHIVED_COMMIT.startswith("$"):
        return ARCHIVED_COMMIT
    try:
        if (SOURCE / ".git").exists():
            changed = _git("status", "--porcelain", "--", "pmae", "notebooks/pmae_experiments")
            return _git("rev-parse", "HEAD") + ("-dirty" if changed else "")
        origin = json.loads(distribution("pmae").read_text("direct_url.json") or "{}")
    except (OSError, subprocess.CalledProcessError, PackageNotFoundError):
        return None
    return origin.get("vcs_info", {}).get("commit_id")


def environment(device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    """What a result was computed on."""
    return {
        "device": device.type,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        "threads": torch.get_num_threads(),
        "precision": precision_name(dtype),
        "python": platform.python_version(),
        "pmae": pmae.__version__,
        "commit": commit(),
        **{package: version(package) for package in ("torch", "timm")},
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def write_record(path: Path, record: Record, run: Path | None = None) -> Record:
    """Write `record`, with its measurements rounded to six digits, and return what was written.

    It is an output of the folder `run` if that is given, and else a file of a store.
    """
    record = {"format_version": FORMAT_VERSION, **_rounded(record), "config": record["config"]}
    if run:
        with writing(run, [path.relative_to(run).as_posix()], "record") as (scratch,):
            scratch.write_bytes(json_bytes(record))
    else:
        write_json(path, record)
    return record


def read_record(path: Path) -> Record:
    record = read_json(path, FORMAT_VERSION)
    if lacking := [name for name in ("keys", "config", "data", "scores") if name not in record]:
        raise PmaeError(
            f"{path} is damaged: it has no {lacking[0]!r}. Restore it from a copy, or delete it "
            "and run the command that made it."
        )
    return record
