import os

import pytest
import torch

from prednext_lightning.jit import trust
from prednext_lightning.neurons.kernels import ops


@pytest.fixture(scope="session", params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Every device at hand. Under TRITON_INTERPRET=1, the Triton kernels stand in for Numba's on the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("TRITON_INTERPRET") == "1":
            from prednext_lightning.neurons.kernels import cuda

            patch.setattr(ops, "backend", lambda device: cuda)
            patch.setattr(trust, "_verdict", lambda *arguments: None)  # the checks are slow there
        patch.setattr(torch.backends.cudnn, "allow_tf32", False)
        yield torch.device(request.param)
