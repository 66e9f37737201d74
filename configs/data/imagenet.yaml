# ImageNet-1k. Add --data.root DIR, and for ImageNet-100 --data.class_list FILE.
# Its recipe is the default: T = 4 at 224 px, and 90 epochs of SGD.
data:
  class_path: prednext_lightning.ImageNet
  init_args:
    batch_size: 128
