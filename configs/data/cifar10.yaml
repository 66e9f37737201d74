# CIFAR-10. Add --data.root DIR, and --data.download true if it is not there yet.
# Its recipe is the default: T = 4, and 256 epochs of SGD with label smoothing, TrivialAugment, Mixup and CutMix.
data:
  class_path: prednext_lightning.CIFAR10
  init_args:
    batch_size: 128
