# The paper's fine-tuning. Add --model.pretrained CKPT, or it trains from scratch.
model:
  class_path: prednext_lightning.Finetune
  init_args:
    lr: 0.0003
    weight_decay: 0.0
    test_clips: 3
