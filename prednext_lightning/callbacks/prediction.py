"""What the self-prediction neurons have learned."""

from lightning.pytorch import Callback, LightningModule, Trainer

from prednext_lightning.callbacks.steps import monitored_neurons
from prednext_lightning.neurons import Neuron


class PredictionRates(Callback):
    """Log each layer's learned τ_p as `tau_p/<layer>`, after every epoch."""

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        rates = {
            f"tau_p/{name}": float(neuron.tau_p)
            for name, neuron in monitored_neurons(pl_module).items()
            if isinstance(neuron, Neuron) and neuron.self_prediction
        }
        if rates:
            pl_module.log_dict(rates, reduce_fx="max", sync_dist=True)  # The ranks agree already.
