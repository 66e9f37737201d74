# A small network for a few thousand event recordings, which a CPU can train. docs/events.md has its results.
model:
  class_path: prednext_lightning.Finetune
  init_args:
    backbone:
      class_path: prednext_lightning.backbones.SEWResNet
      init_args:
        width: 16
    lr: 0.005
    warmup: 0.1
    weight_decay: 0.05
    label_smoothing: 0.1
data:
  class_path: prednext_lightning.EventFolder
trainer:
  max_epochs: 25
