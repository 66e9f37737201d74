# The demo's generated videos. Their colours mean nothing, so the views differ in colour far more than the paper's do.
data:
  class_path: prednext_lightning.VideoFolder
  init_args:
    frames: 4
    stride: 1
    size: 32
    batch_size: 32
    num_workers: 0
    augmentation:
      crop_area: [0.6, 1.0]
      jitter: 1.0
      hue: 0.5
      grey: 0.5
