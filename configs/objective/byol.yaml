# BYOL, as the PredNext paper sets it.
model:
  class_path: prednext_lightning.BYOL
  init_args:
    momentum: 0.99
    projection_dim: 2048
    predictor_dim: 512
    lr: 0.002
    weight_decay: 1.0e-6
    warmup: 0.1
