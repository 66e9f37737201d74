# Barlow Twins, as the PredNext paper sets it.
model:
  class_path: prednext_lightning.BarlowTwins
  init_args:
    projection_dim: 1024
    lr: 0.002
    weight_decay: 1.0e-6
    warmup: 0.1
