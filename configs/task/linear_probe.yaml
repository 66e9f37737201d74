# A linear head on the frozen backbone of --model.pretrained CKPT.
model:
  class_path: prednext_lightning.Finetune
  init_args:
    linear_probe: true
