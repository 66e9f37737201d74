# For `prednext test`, with --model.pretrained CKPT: a video's feature is the mean of 10 clips.
model:
  class_path: prednext_lightning.Retrieval
  init_args:
    clips: 10
