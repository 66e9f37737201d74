"""The share of a pretraining run that each default monitor takes. The arguments are those of `prednext fit`.

python -m benchmarks.monitors --model SimCLR --data UCF101 --data.root DIR --trainer.max_epochs 10
"""

import sys
import time
from collections import Counter

from prednext_lightning.callbacks import default_monitors, firing
from prednext_lightning.commands.run import run


def main() -> None:
    seconds: Counter[str] = Counter()
    observe = firing._Counter.observe

    def timed_observe(self, spikes):  # Spikes are counted inside the forward pass, where no hook's timer reaches.
        start = time.perf_counter()
        observe(self, spikes)
        seconds["FiringRates"] += time.perf_counter() - start

    firing._Counter.observe = timed_observe
    durations = run(["fit", *sys.argv[1:], "--trainer.profiler", "simple"]).trainer.profiler.recorded_durations
    for name in (type(monitor).__name__ for monitor in default_monitors()):
        seconds[name] += sum(sum(times) for action, times in durations.items() if f"[Callback]{name}." in action)
    training = sum(durations["run_training_epoch"])
    for name, spent in [*seconds.items(), ("together", seconds.total())]:
        print(f"{name:<12}{spent:>8.2f} s{spent / training:>8.2%} of {training:.0f} s of training")


if __name__ == "__main__":
    main()
