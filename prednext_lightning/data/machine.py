"""How many processes this machine has room for."""

import os

# Past this the workers' batches fill shared memory, and one GPU has no use for more.
_MOST_WORKERS = 12


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers(ranks_on_node: int, on_cpu: bool) -> int:
    """Loader workers for one rank. A network that runs on the CPU needs nearly all of the cores itself."""
    cores = usable_cores() // ranks_on_node
    if int(os.environ.get("SLURM_NTASKS", 1)) > 1 and "SLURM_CPUS_PER_TASK" in os.environ:
        cores = int(os.environ["SLURM_CPUS_PER_TASK"])  # each rank may be bound to its own share already
    return max(0, min(cores // 4 if on_cpu else cores - 1, _MOST_WORKERS))
