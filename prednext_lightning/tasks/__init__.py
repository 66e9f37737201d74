"""The base modules as one chain, Model, Task and Trainable; fine-tuning and retrieval; the optimiser."""
