"""Worker processes: how many, how they start, and which signals end them."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Past this the workers' batches fill shared memory, and one GPU has no use for more.
_MOST_WORKERS = 12
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGUSR1} if sys.platform == "linux" else set()


def usable_cores() -> int:
    """The cores that this process may run on."""
    return os.process_cpu_count() or 1


def default_workers(ranks_on_node: int, on_cpu: bool) -> int:
    """Loader workers for one rank. A network that runs on the CPU needs nearly all of the cores itself."""
    cores = usable_cores() // ranks_on_node
    if int(os.environ.get("SLURM_NTASKS", 1)) > 1 and "SLURM_CPUS_PER_TASK" in os.environ:
        cores = int(os.environ["SLURM_CPUS_PER_TASK"])  # each rank may be bound to its own share already
    return max(0, min(cores // 4 if on_cpu else cores - 1, _MOST_WORKERS))


def loader_options(workers: int | None, ranks_on_node: int, device: str) -> dict[str, Any]:
    """A `DataLoader`'s workers and memory, for this type of device."""
    workers = default_workers(ranks_on_node, device == "cpu") if workers is None else workers
    return {
        "num_workers": workers,
        "pin_memory": device == "cuda",
        "prefetch_factor": 1 if workers >= 4 else None,  # a batch of the paper's size takes 400 MB
        "collate_fn": dict,  # `Samples` has collated already
    }


def start_method() -> str:
    """Fork, on Linux: under Python's own forkserver each worker imports torch and runs the user's script again."""
    return "fork" if sys.platform == "linux" and multiprocessing.get_start_method(True) != "spawn" else "spawn"


@contextmanager
def starting_workers() -> Iterator[None]:
    """Workers that start within it are deaf to a job's stop signals from their first moment."""
    if not _STOP_SIGNALS:
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def end_with_the_parent(*_: Any) -> None:
    """Let this worker end when its parent says so or dies, and on no other signal.

    Schedulers signal every process of a job. A worker that died of it would crash the rank before it has saved.
    """
    parent = multiprocessing.parent_process()
    if not _STOP_SIGNALS or parent is None:
        return

    def watch() -> None:
        while os.getppid() == parent.pid:
            if (sent := signal.sigtimedwait({signal.SIGTERM}, 0.5)) and sent.si_pid == parent.pid:
                break
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    threading.Thread(target=watch, daemon=True).start()
