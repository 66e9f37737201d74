# MiniKinetics-200. Add --data.root DIR.
# Its recipe is the default: 8 frames at stride 8 and 112 px; 120 epochs of pretraining and 50 of fine-tuning.
# Setting those here would overrule a checkpoint's own in evaluation.
data:
  class_path: prednext_lightning.MiniKinetics
  init_args:
    batch_size: 128
