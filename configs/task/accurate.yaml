# The most accurate recipe that we found for a small labelled set: ImageNet's ResNet-18, converted to spikes twice, once
# for the frames and once for their differences. docs/learning.md has its results.
model:
  class_path: prednext_lightning.Finetune
  init_args:
    pretrained: timm/resnet18.tv_in1k
    backbone:
      class_path: prednext_lightning.backbones.TwoStream
      init_args:
        every: 5
        neuron:
          class_path: prednext_lightning.neurons.RoundingIF
          init_args:
            levels: 8
    lr: 0.002
    backbone_lr_share: 0.1
    layer_decay: 0.8
    warmup: 0.1
    weight_decay: 0.05
    label_smoothing: 0.1
    test_clips: 5
data:
  class_path: prednext_lightning.VideoFolder
  init_args:
    frames: 5
    stride: 4
    size: 112
    batch_size: 8
    augmentation:
      crop_area: [0.4, 0.9]
trainer:
  max_epochs: 12
