"""Compiles each kernel at the paper's shapes for the architectures on the command line, and prints its resources."""

import re
import subprocess
import sys
import tempfile
from itertools import product
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from prednext_lightning.jit import trust
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF, RoundingIF
from prednext_lightning.neurons.kernels import cuda, ops
from tests.neurons.support import Layers

seen = set()


def compile_only(kernel, grid):
    def call(*arguments, **constants):
        compiled = kernel.warmup(*arguments, grid=grid, **constants)
        if compiled.hash in seen:
            return
        seen.add(compiled.hash)
        assert f".target sm_{target.arch}" in compiled.asm["ptx"]
        with tempfile.NamedTemporaryFile() as file:
            file.write(compiled.asm["cubin"])
            file.flush()
            usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
        registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
        print(f"sm_{target.arch} {kernel.__name__}: {registers} registers, {stack} bytes spilled", flush=True)

    return call


# With no GPU there is no driver to ask, and compiling needs only these three answers from one.
driver = SimpleNamespace(
    get_current_target=lambda: target, get_current_device=lambda: target.arch, get_current_stream=lambda device: 0
)
triton.runtime.driver.set_active(driver)
triton.JITFunction.__getitem__ = compile_only
ops.backend = lambda device: cuda
trust._verdict = lambda *arguments: None

cases = [(LIF(), "pool", torch.bfloat16), (CLIF(self_prediction=True, surrogate="sigmoid"), "before", torch.float16)]
if "--all" in sys.argv:
    neurons = [kind(self_prediction=predicts) for kind in (IF, LIF, PLIF, CLIF) for predicts in (False, True)]
    cases += product([*neurons, RoundingIF()], ["before", "after"], [torch.bfloat16, torch.float32])
for architecture in filter(str.isdecimal, sys.argv[1:]):
    target = GPUTarget("cuda", int(architecture), 32)
    y = torch.ones(16, 2, 64, dtype=torch.bfloat16)
    ops.gradient_sums(y, ops.normalise(y, table := torch.ones(2, 6, 64)), table)
    states = tuple(torch.ones(2, 64) for _ in range(6))
    ops.advance(y[:1], torch.ones(9), CLIF(self_prediction=True).rule, None, None, None, False, states)
    for neuron, follow, dtype in cases:
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            Layers(neuron, 64, follow)(torch.ones(16, 1, 2, 4, 4)).sum().backward()
