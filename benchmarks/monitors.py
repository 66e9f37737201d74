"""The share of a training that goes to Lightning, logging and each monitor. The arguments are those of `prednext fit`.

python -m benchmarks.monitors --model SimCLR --data UCF101 --data.root DIR --trainer.max_epochs 10

The work itself is loading, the forward and backward pass, and the optimiser. All other time counts against us.
"""

import sys
import time
from collections import Counter
from typing import Any

from lightning.pytorch.loops import _FitLoop

from prednext_lightning.callbacks import default_monitors, firing
from prednext_lightning.commands.run import run
from prednext_lightning.tasks.trainable import Trainable

_EPOCH = ("on_advance_start", "advance", "on_advance_end")
_INSIDE_THE_STEP = ("on_before_zero_grad", "on_before_backward", "on_after_backward", "on_before_optimizer_step")


def main() -> None:
    timed: Counter[str] = Counter()

    def time_method(owner: type, name: str) -> None:
        method = getattr(owner, name)

        def timed_method(*arguments: Any) -> Any:
            start, result = time.perf_counter(), method(*arguments)
            timed[name] += time.perf_counter() - start
            return result

        setattr(owner, name, timed_method)

    # These two run inside the step, where no hook's timer reaches.
    time_method(firing._Counter, "observe")
    time_method(Trainable, "log_losses")
    for part in _EPOCH:  # The profiler's own epoch leaves out the hooks at its end, where kNN and saving are.
        time_method(_FitLoop, part)
    durations = run(["fit", *sys.argv[1:], "--trainer.profiler", "simple"]).trainer.profiler.recorded_durations

    def profiled(*parts: str) -> float:
        return sum(sum(times) for action, times in durations.items() if any(part in action for part in parts))

    training = sum(timed[part] for part in _EPOCH)
    work = profiled(".optimizer_step", "train_dataloader_next", "on_after_batch_transfer")
    work -= timed["observe"] + timed["log_losses"] + profiled(*_INSIDE_THE_STEP)
    seconds = Counter(
        {type(each).__name__: profiled(f"[Callback]{type(each).__name__}.") for each in default_monitors()}
    )
    seconds["FiringRates"] += timed["observe"]
    seconds["Checkpoints"] = profiled("[Callback]LastCheckpoint.")
    seconds["Lightning and logging"] = training - work - seconds.total()
    for name, spent in [*seconds.items(), ("together", seconds.total())]:
        print(f"{name:<22}{spent:>8.2f} s{spent / training:>8.2%} of {training:.0f} s of training")


if __name__ == "__main__":
    main()
