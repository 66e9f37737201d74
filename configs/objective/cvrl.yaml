# SimSiam with CVRL's sampling and its harder augmentation. Name the data set after it.
model:
  class_path: prednext_lightning.SimSiam
data:
  class_path: prednext_lightning.UCF101
  init_args:
    augmentation:
      independent_starts: true
      brightness: 0.8
      contrast: 0.8
      saturation: 0.8
      hue: 0.2
      blur: 0.5
      blur_sigma: [0.1, 2.0]
