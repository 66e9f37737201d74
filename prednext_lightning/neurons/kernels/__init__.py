"""The fused operator, and its kernels for the CPU (Numba) and for CUDA (Triton)."""
