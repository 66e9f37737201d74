"""Timings beside the usual stack. Run each as `python -m benchmarks.NAME`."""
