# Two nodes under torchrun. num_nodes must equal its --nnodes, and the GPUs in use its --nproc-per-node.
trainer:
  accelerator: gpu
  devices: auto
  num_nodes: 2
  strategy: ddp
