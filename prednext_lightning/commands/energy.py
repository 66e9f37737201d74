"""`prednext energy`: firing rates, synaptic operations and estimated energy on the user's videos."""

from pathlib import Path

import torch
from tqdm.auto import tqdm

from prednext_lightning.backbones.energy import ACCUMULATE_JOULES, MULTIPLY_ACCUMULATE_JOULES, EnergyMeter, LayerEnergy
from prednext_lightning.data.loading.order import Visit
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.errors import InputError
from prednext_lightning.files import refuse_overwrite, write_csv
from prednext_lightning.running.inference import open_files, own_options
from prednext_lightning.tasks.retrieval import Retrieval
from prednext_lightning.video.sampling import evenly


def energy(
    checkpoint: str | Path, videos: Path, out: Path | None = None, sample: int = 32, overwrite: bool = False
) -> list[LayerEnergy]:
    """Print each layer's firing rate, operations and estimated energy for one clip, beside the same with ReLU.

    Args:
        checkpoint: Any checkpoint, or exported weights. The clip settings are its own.
        videos: A video, a folder of them or a CSV file that lists some. Each gives its middle clip.
            For a model that was trained on images or on events, they are those.
        out: A CSV file to write the table to as well.
        sample: The most videos to read, spread evenly over the folder.
        overwrite: Replace `out` if it exists.
    """
    if sample < 1:
        raise InputError(f"sample must be at least 1, not {sample}.")
    if out is not None:
        refuse_overwrite(Path(out), overwrite)
    model = Retrieval(pretrained=checkpoint)
    model.require_weights()
    data = open_files(videos, model.provenance.clip, num_workers=0)
    with own_options():
        data.setup("predict", ClipRequest(test_clips=1, clip=model.provenance.clip))
    model.calibrate(data.sample)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    meter, samples = EnergyMeter(model.backbone.to(device)), data.evaluation_samples("test")
    for index in tqdm(evenly(len(samples), min(sample, len(samples))).tolist(), "Counting", unit="clip"):
        batch = data.on_after_batch_transfer(samples.__getitems__([Visit(index, False)]))
        if batch["scored"].all():
            meter.add(batch["clips"].flatten(1, 2).to(device))
    if not meter.clips:
        raise InputError(f"No file of {videos} could be read.")
    layers = meter.layers()
    print(_table(layers, f"{meter.clips} clips of {data.clip['frames']} frames at {data.clip['size']} px"))
    if out is not None:
        header = [*LayerEnergy._fields, "joules", "relu_joules"]
        write_csv(Path(out), [header, *([*layer, layer.joules, layer.relu_joules] for layer in layers)])
    return layers


def _table(layers: list[LayerEnergy], measured_on: str) -> str:
    width = max(len(layer.layer) for layer in layers)
    titles = ("firing", "AC (M)", "MAC (M)", "µJ", "ReLU MAC (M)", "ReLU µJ")
    lines = [f"{'layer':<{width}}" + "".join(f"{title:>14}" for title in titles)]
    for layer in layers:
        numbers = [layer.accumulates / 1e6, layer.multiply_accumulates / 1e6, layer.joules * 1e6]
        numbers += [layer.relu_multiply_accumulates / 1e6, layer.relu_joules * 1e6]
        rate = "-" if layer.firing_rate is None else f"{layer.firing_rate:.1%}"
        lines.append(f"{layer.layer:<{width}}{rate:>14}" + "".join(f"{number:>14,.3f}" for number in numbers))
    total = layers[-1]
    return "\n".join(lines) + (
        f"\n\nFor one clip, as the mean of {measured_on}: {total.joules / total.relu_joules:.1%} of ReLU's energy.\n"
        f"A spike costs one accumulate (AC, {ACCUMULATE_JOULES * 1e12:g} pJ) at each synapse that it reaches, and a "
        "sum of n spikes costs n.\nA real value costs a multiply-accumulate "
        f"(MAC, {MULTIPLY_ACCUMULATE_JOULES * 1e12:g} pJ). With ReLU every synapse takes a MAC for every frame.\n"
        "Neuron updates, BatchNorm, pooling and memory traffic are not counted."
    )
