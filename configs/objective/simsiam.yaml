# SimSiam, as the PredNext paper sets it.
model:
  class_path: prednext_lightning.SimSiam
  init_args:
    projection_dim: 2048
    predictor_dim: 512
    lr: 0.002
    weight_decay: 1.0e-6
    warmup: 0.1
