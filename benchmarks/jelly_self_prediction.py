"""Self-prediction neurons as a SpikingJelly user would write them: subclasses of `BaseNode`."""

import math
from typing import Any

import torch
from spikingjelly.activation_based import neuron, surrogate
from torch import Tensor, nn


class SelfPredictingNode(neuron.BaseNode):
    """Adds the prediction current to the input. A subclass writes `membrane`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(step_mode="m", **options)
        self.w_p = nn.Parameter(torch.zeros(()))
        self.register_memory("p", 0.0)
        self.register_memory("c", 0.0)

    def single_step_functional_forward(self, inputs: Any, states: Any, **kwargs: Any) -> Any:
        (x,), (v, p, c) = inputs, states
        spike, v, c, leak = self.membrane(x + p, v, c)
        rate = self.w_p.sigmoid()
        return (spike,), (v, (1 - rate) * p + rate * (x - spike * leak), c)


class SLIFNode(SelfPredictingNode):
    """τ = 2, with a soft, detached reset."""

    def __init__(self) -> None:
        super().__init__(v_reset=None, surrogate_function=surrogate.ATan())

    def membrane(self, current: Tensor, v: Tensor, c: Any) -> Any:
        h = v + (current - v) / 2
        spike = self.surrogate_function(h - self.v_threshold)
        return spike, self.apply_soft_reset(h, spike.detach(), self.v_threshold), c, 0.5


class SCLIFNode(SelfPredictingNode):
    def __init__(self) -> None:
        super().__init__(v_reset=None, surrogate_function=surrogate.Rect(1.0))

    def membrane(self, current: Tensor, v: Tensor, c: Any) -> Any:
        h = v / 2 + current
        spike = self.surrogate_function(h - self.v_threshold)
        c = c * (h / 2).sigmoid() + spike
        return spike, h - spike * (self.v_threshold + c.sigmoid()), c, 0.5


class SPLIFNode(SelfPredictingNode):
    """With the settings of the spiking actor."""

    def __init__(self) -> None:
        super().__init__(v_threshold=0.5, surrogate_function=surrogate.Rect(1.0))
        self.w = nn.Parameter(torch.tensor(-math.log(3)))

    def membrane(self, current: Tensor, v: Tensor, c: Any) -> Any:
        leak = self.w.sigmoid()
        h = (1 - leak) * v + current
        spike = self.surrogate_function(h - self.v_threshold)
        return spike, h * (1 - spike), c, leak
