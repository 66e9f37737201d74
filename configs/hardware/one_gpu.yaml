# The first visible GPU alone. With no config, a run takes them all.
trainer:
  accelerator: gpu
  devices: 1
