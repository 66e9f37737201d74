import os

import pytest
import torch

from prednext_lightning.neurons.kernels import ops


def mend_the_interpreter(patch):
    """Triton 3.6's interpreter calls `int` on a loop bound of shape [1], which NumPy 2.4 refuses."""
    from triton.runtime import interpreter

    original = interpreter._patch_lang_tensor

    def mended(tensor, scope):
        original(tensor, scope)
        tensor.__index__ = lambda self: int(self.handle.data.item())

    patch.setattr(interpreter, "_patch_lang_tensor", mended)


@pytest.fixture(scope="session", params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Every device at hand. Under TRITON_INTERPRET=1, the Triton kernels stand in for Numba's on the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("TRITON_INTERPRET") == "1":
            from prednext_lightning.neurons.kernels import cuda

            patch.setattr(ops, "backend", lambda device: cuda)
            mend_the_interpreter(patch)
        patch.setattr(torch.backends.cudnn, "allow_tf32", False)
        yield torch.device(request.param)
