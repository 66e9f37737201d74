"""Compiles each kernel that real layers launch, for the GPU architecture on the command line, and prints its name."""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from prednext_lightning.neurons import CLIF, LIF, RoundingIF
from prednext_lightning.neurons.kernels import cuda, ops
from tests.neurons.support import Layers


def compile_only(kernel, grid):
    def call(*arguments, **constants):
        compiled = kernel.warmup(*arguments, grid=grid, **constants)
        assert compiled.asm["cubin"] and f".target sm_{target.arch}" in compiled.asm["ptx"]
        print(target.arch, kernel.__name__)

    return call


# With no GPU there is no driver to ask, and compiling needs only these three answers from one.
driver = SimpleNamespace(
    get_current_target=lambda: target, get_current_device=lambda: target.arch, get_current_stream=lambda device: 0
)
triton.runtime.driver.set_active(driver)
triton.JITFunction.__getitem__ = compile_only
ops.backend = lambda device: cuda

for architecture in sys.argv[1:]:
    target = GPUTarget("cuda", int(architecture), 32)
    with torch.autocast("cpu", torch.bfloat16):
        Layers(LIF(), 64, "pool")(torch.ones(2, 1, 2, 4, 4)).sum().backward()
    own = CLIF(self_prediction=True, surrogate="sigmoid")
    Layers(own, 3, "before")(torch.ones(1, 2, 2, 1, 1)).sum().backward()
    RoundingIF()(torch.ones(2, 5, requires_grad=True)).sum().backward()
    CLIF()(torch.ones(2, 5, dtype=torch.float16, requires_grad=True)).sum().backward()
