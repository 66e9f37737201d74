# Every visible GPU of this machine, or --trainer.devices N of them.
trainer:
  accelerator: gpu
  devices: auto
  strategy: ddp
