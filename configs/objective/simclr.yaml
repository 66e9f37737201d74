# SimCLR, as the PredNext paper sets it.
model:
  class_path: prednext_lightning.SimCLR
  init_args:
    temperature: 0.5
    projection_dim: 256
    lr: 0.002
    weight_decay: 1.0e-6
    warmup: 0.1
