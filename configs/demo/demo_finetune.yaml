# The demo's fine-tuning.
model:
  class_path: prednext_lightning.Finetune
  init_args:
    lr: 0.002
trainer:
  max_epochs: 4
