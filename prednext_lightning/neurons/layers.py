"""IF, LIF, PLIF, CLIF and the neuron of converted networks, each with optional self-prediction and levels."""

import math
from typing import Any

from torch import Tensor

from prednext_lightning.errors import InputError
from prednext_lightning.neurons.base import Neuron, Reset, Surrogate, fraction, logit_parameter


class IF(Neuron):
    """Integrate and fire: `h = v + x`."""


class RoundingIF(Neuron):
    """A ReLU in spikes. It rounds even with one level, and keeps at most ±θ/2, so that an old frame does not linger."""

    always_rounds = True

    def __init__(self, levels: int = 4, detach_reset: bool = False, **kwargs: Any) -> None:
        """
        Args:
            levels: The most spikes in one time step. With 1 they are binary.
            detach_reset: Whether the gradient ignores the spike's part in the reset.
        """
        super().__init__(levels=levels, detach_reset=detach_reset, **kwargs)


class LIF(Neuron):
    """Leaky integrate and fire: `h = (1 - 1/τ) v + x / τ`."""

    def __init__(self, tau: float = 2.0, decay_input: bool = True, **kwargs: Any) -> None:
        """
        Args:
            tau: The membrane's time constant, above 1.
            decay_input: Whether the input is divided by `tau`.
        """
        super().__init__(**kwargs)
        self.tau, self.decay_input = _checked(tau), decay_input

    def leakage(self) -> tuple[float, float, float]:
        leak = 1 / self.tau
        return 1 - leak, leak if self.decay_input else 1.0, leak


class PLIF(Neuron):
    """LIF whose `1/τ = sigmoid(w)` is learned, one for the layer (Fang et al. 2021)."""

    def __init__(self, tau: float = 2.0, decay_input: bool = True, **kwargs: Any) -> None:
        """
        Args:
            tau: The time constant that learning starts from, above 1.
            decay_input: Whether the input is divided by `tau`.
        """
        super().__init__(**kwargs)
        self.w, self.decay_input = logit_parameter(1 / _checked(tau)), decay_input

    @property
    def tau(self) -> Tensor:
        """The time constant as learned so far."""
        return 1 / fraction(self.w)

    def leakage(self) -> tuple[Tensor, float | Tensor, Tensor]:
        leak = fraction(self.w)
        return 1 - leak, leak if self.decay_input else 1.0, leak


class CLIF(Neuron):
    """Complementary LIF (Huang et al. 2024): `h = (1 - 1/τ) v + x`, and recent spikes deepen the reset."""

    complementary = True

    def __init__(
        self,
        tau: float = 2.0,
        reset: Reset = "soft",
        detach_reset: bool = False,
        surrogate: Surrogate = "rectangle",
        **kwargs: Any,
    ) -> None:
        """
        Args:
            tau: The membrane's time constant, above 1.
            reset: A spike sets the membrane to 0 (hard) or takes the threshold from it (soft).
            detach_reset: Whether the gradient ignores the spike's part in the reset.
            surrogate: What stands in for the spike's derivative.
        """
        super().__init__(reset=reset, detach_reset=detach_reset, surrogate=surrogate, **kwargs)
        self.tau = _checked(tau)

    def leakage(self) -> tuple[float, float, float]:
        return 1 - 1 / self.tau, 1.0, 1 / self.tau


def _checked(tau: float) -> float:
    if not 1 < tau < math.inf:
        raise InputError(f"tau is a time constant in steps and must be above 1, not {tau}.")
    return tau
