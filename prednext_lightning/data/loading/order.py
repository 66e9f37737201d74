"""Which sample each rank loads, and when.

The training order and each sample's seed follow from the run's seed, the epoch and the sample's index. So they are
the same for any number of ranks or workers, and a resumed run needs nothing but its position.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

from prednext_lightning import distributed
from prednext_lightning.data.workers import end_with_the_parent, start_method, starting_workers
from prednext_lightning.errors import InputError

if TYPE_CHECKING:
    from lightning.pytorch import Trainer

log = logging.getLogger(__name__)


class Draw(NamedTuple):
    """The key of a training sample: all its randomness comes from `seed`."""

    index: int  # type: ignore[assignment]
    seed: int


class Visit(NamedTuple):
    """The key of an evaluation sample. A padding one only keeps the ranks in step, and must not be scored."""

    index: int  # type: ignore[assignment]
    padding: bool


def run_seed() -> int:
    """The seed that `seed_everything` was last given, or 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def training_loader(dataset: Any, batch_size: int, trainer: Trainer | None, **options: Any) -> DataLoader[Any]:
    """Shuffled whole batches of `batch_size` samples over all ranks. `options` go to the `DataLoader`.

    The samples that do not fill a last batch wait for another epoch. With no trainer, each pass is a new epoch.
    """
    ranks = distributed.world_size()
    if batch_size < 2 or batch_size % ranks:
        raise InputError(
            f"batch_size is the total over all ranks, so it must be at least 2 and a multiple of {ranks}, "
            f"not {batch_size}. Change --data.batch_size."
        )
    if len(dataset) < max(2, ranks):
        raise InputError(f"Training on {ranks} rank(s) needs {max(2, ranks)} samples or more, not {len(dataset)}.")
    if len(dataset) < batch_size:
        batch_size = len(dataset) // ranks * ranks
        log.info("There are only %d training samples, so a batch holds %d.", len(dataset), batch_size)
    order = _TrainingOrder(dataset, batch_size, trainer)
    return _Loader(dataset, batch_size=batch_size // ranks, sampler=order, **worker_options(options, training=True))


def evaluation_loader(
    dataset: Any, videos_per_batch: int, only: Sequence[int] | None = None, **options: Any
) -> DataLoader[Any]:
    """Each sample, or `only` some, once over all ranks, padded so that all ranks take the same number of steps."""
    places: Any = range(len(dataset)) if only is None else only
    order = _EvaluationOrder(places, distributed.world_size(), distributed.rank(), shuffle=False)
    return _Loader(dataset, batch_size=videos_per_batch, sampler=order, **worker_options(options, training=False))


# Both orders are DistributedSamplers because Lightning replaces any other sampler under DDP.
class _TrainingOrder(DistributedSampler[Draw]):
    def __init__(self, dataset: Any, batch_size: int, trainer: Trainer | None) -> None:
        super().__init__(dataset, distributed.world_size(), distributed.rank())
        self.size = len(dataset)
        self.batch_size = batch_size
        self.trainer = trainer
        self.num_samples = self.size // batch_size * batch_size // self.num_replicas

    def __iter__(self) -> Iterator[Draw]:
        epoch, done = self.epoch, 0
        if self.trainer is not None:
            epoch, done = self.trainer.current_epoch, self.trainer.fit_loop.batch_idx + 1
        self.epoch = epoch + 1
        rng = np.random.default_rng([run_seed(), epoch])
        seeds = rng.integers(2**63, size=self.size)
        order = rng.permutation(self.size)[: self.num_samples * self.num_replicas]
        shares = order.reshape(-1, self.num_replicas, self.batch_size // self.num_replicas)
        for index in shares[done:, self.rank].flat:
            yield Draw(int(index), int(seeds[index]))


class _EvaluationOrder(DistributedSampler[Visit]):
    dataset: Any  # the samples' places

    def __iter__(self) -> Iterator[Visit]:
        size = len(self.dataset)
        for place in range(self.rank, self.total_size, self.num_replicas):
            yield Visit(self.dataset[place % size], padding=place >= size)


class PositionedByTrainer:
    """A loader whose position lives in the trainer. These two tell Lightning that a resume in mid-epoch is exact."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class _Loader(PositionedByTrainer, DataLoader[Any]):
    """Starts at the first `next`, since Lightning calls `iter` before it has restored a run's position."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        with starting_workers():
            batches = super().__iter__()
        yield from batches


def worker_options(given: dict[str, Any], training: bool) -> dict[str, Any]:
    """A `DataLoader`'s options, with those added that say how its workers start and end."""
    # A generator of its own keeps the loader from advancing torch's global one.
    options = {"generator": torch.Generator(), "worker_init_fn": end_with_the_parent, **given}
    if given.get("num_workers"):
        # Idle workers hold their buffers, so those for evaluation stay only where they are slow to start.
        options |= {
            "multiprocessing_context": start_method(),
            "persistent_workers": training or start_method() != "fork",
        }
    return options
