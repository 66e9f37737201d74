# UCF101. Add --data.root DIR.
# Its recipe is the default: 16 frames at stride 2 and 128 px; 200 epochs of pretraining and 100 of fine-tuning.
# Setting those here would overrule a checkpoint's own in evaluation.
data:
  class_path: prednext_lightning.UCF101
  init_args:
    split: 1
    batch_size: 128
