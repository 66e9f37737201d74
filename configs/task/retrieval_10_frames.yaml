# The paper's wording taken literally: a video is one clip of 10 frames, spread over its whole length.
model:
  class_path: prednext_lightning.Retrieval
  init_args:
    frames: 10
