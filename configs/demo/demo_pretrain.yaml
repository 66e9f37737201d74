# The demo's pretraining: PredNext on SimCLR, with a network small enough for two CPU cores.
model:
  class_path: prednext_lightning.SimCLR
  init_args:
    backbone:
      class_path: prednext_lightning.backbones.SEWResNet
      init_args:
        width: 16
    auxiliary:
      class_path: prednext_lightning.PredNext
      init_args:
        hidden_dim: 64
    hidden_dim: 256
    projection_dim: 64
    lr: 0.005
trainer:
  callbacks+:
    - class_path: prednext_lightning.callbacks.KNN
      init_args:
        every_n_epochs: 4
