"""A notebook's kernel. It starts ahead of the notebook, so that its imports overlap other work."""

import os
from contextlib import ExitStack
from pathlib import Path

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from shrinkage_book.pages import sources

EVERY_START = f"__import__('gc').set_threshold({sources.OBJECTS_PER_COLLECTION})"
REPORT_START = f"{EVERY_START}; __import__('shrinkage_book.reports.sections')"


class Kernel(AsyncKernelManager):
    """This interpreter, whichever kernels are installed, for one notebook run in ``folder``.

    The notebook's results go to ``out``, if there is one.
    """

    def __init__(self, notebook: Path, folder: Path, out: Path | None) -> None:
        super().__init__(
            kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
        )
        self.notebook = notebook
        self.folder = folder
        self.out = out
        self.clients = ExitStack()

    @property
    def is_own_report(self) -> bool:
        """Whether the notebook is one of the book's reports, whose cells are known."""
        return self.notebook.parent == sources.REPORT.parent

    async def start_kernel(self, **_: object) -> None:  # type: ignore[override]
        first_line = REPORT_START if self.is_own_report else EVERY_START
        arguments = [
            "--Application.log_level=CRITICAL",
            "--HistoryManager.hist_file=:memory:",
            f"--IPKernelApp.code_to_run={first_line}",
        ]
        environment = {
            "TQDM_DISABLE": "1",
            "PYTHONSAFEPATH": "1",
            sources.NOTEBOOK_VARIABLE: str(self.notebook.resolve()),
            sources.OUTPUT_VARIABLE: str(self.out or ""),
        }
        await super().start_kernel(
            extra_arguments=arguments, env=os.environ | environment, cwd=str(self.folder)
        )

    def start(self) -> None:
        """Start now, and do not wait. Otherwise the notebook's run starts it."""
        run_sync(self.start_kernel)()

    def client(self, **options: object) -> AsyncKernelClient:  # type: ignore[override]
        client = super().client(**options)
        self.clients.callback(client.stop_channels)
        return client

    def close(self) -> None:
        """End the kernel, if it runs, and hang up."""
        with self.clients:
            if self.has_kernel:
                # A user's own cells may leave files open. A report's do not, and need no goodbye.
                run_sync(self.shutdown_kernel)(now=self.is_own_report)
