"""Metrics as a run goes: JSON Lines, and TensorBoard if asked for."""

import importlib.util
import json
from pathlib import Path

from pmae.errors import PmaeError
from pmae.files import write_bytes


def check_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise PmaeError("tensorboard is not installed. Run 'pip install tensorboard', or drop it.")


class MetricsLog:
    """Starts from `past`, the lines up to the checkpoint, so a resumed run logs no step twice."""

    def __init__(self, path: Path, tensorboard: Path | None, past: list[dict[str, float]]) -> None:
        self.path = path
        write_bytes(path, "".join(json.dumps(line) + "\n" for line in past).encode())
        self._board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(tensorboard, purge_step=0, flush_secs=5)
            for line in past:
                self._plot(line)

    def _plot(self, line: dict[str, float]) -> None:
        if self._board:
            for name in line.keys() - {"step"}:
                self._board.add_scalar(name, line[name], line["step"])

    def write(self, line: dict[str, float]) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(line) + "\n")
        self._plot(line)

    def close(self) -> None:
        if self._board:
            self._board.close()
