# MoCo, as the PredNext paper sets it.
model:
  class_path: prednext_lightning.MoCo
  init_args:
    temperature: 0.5
    momentum: 0.99
    queue_size: 4096
    projection_dim: 256
    lr: 0.002
    weight_decay: 1.0e-6
    warmup: 0.1
