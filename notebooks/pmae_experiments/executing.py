"""Runs notebooks by papermill in one kernel, so that PyTorch is imported once for all of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import papermill
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync


class Kernel:
    """Each notebook starts with no variables, and with the modules of those before it."""

    def __enter__(self) -> Self:
        self.manager = AsyncKernelManager(kernel_name="python3")
        run_sync(self.manager.start_kernel)()
        return self

    def __exit__(self, *error: object) -> None:
        run_sync(self.manager.shutdown_kernel)(now=True)

    def _reset(self) -> None:
        client = self.manager.blocking_client()
        client.start_channels()
        try:
            client.wait_for_ready()
            client.execute_interactive("get_ipython().reset(new_session=True)", store_history=False)
        finally:
            client.stop_channels()

    def execute(
        self, source: Path, out: Path, given: Mapping[str, Any] | None = None, **options: Any
    ) -> Any:
        """The executed notebook, which is also written to `out`."""
        self._reset()
        return papermill.execute_notebook(
            source,
            out,
            dict(given or {}),
            progress_bar=False,
            request_save_on_cell_execute=False,
            km=self.manager,
            **options,
        )
