"""Run as a program, this interprets the Triton colour kernel or compiles it. The two cannot share a process."""

import os

import numpy as np
import torch

from prednext_lightning.video.augmentation import Augmentation
from prednext_lightning.video.colour import apply, stages


def random_batch():
    """Three videos, two views and two frames of 27 x 27 pixels, with their stages."""
    rng = np.random.default_rng(0)
    tables = np.array([stages(Augmentation(grey=0.4).draw_colour(rng)) for _ in range(6)])
    pixels = rng.integers(256, size=(3, 2, 2, 27, 27, 3), dtype=np.uint8)
    return torch.from_numpy(pixels), torch.from_numpy(tables).unflatten(0, (3, 2))


if __name__ == "__main__":
    import triton
    from triton.backends.compiler import GPUTarget

    from prednext_lightning.video.colour import cuda

    if os.environ["TRITON_INTERPRET"] == "1":
        ours, expected = torch.zeros(2, 2, 2, 3, 27, 27, 3)
        cuda.fill(ours, *random_batch())
        apply.reference(expected, *random_batch())
        torch.testing.assert_close(ours, expected)
        print("equal")
    else:
        types = "*fp32", "*u8", "*fp32", "i32", "i32", "i32", "constexpr"
        source = triton.compiler.ASTSource(
            cuda._fill, dict(zip(cuda._fill.arg_names, types, strict=True)), {"count": 729}
        )
        for architecture in (80, 90):
            assert triton.compile(
                source, target=GPUTarget("cuda", architecture, 32), options={"enable_fp_fusion": True}
            ).asm["cubin"]
            print(f"sm_{architecture}")
