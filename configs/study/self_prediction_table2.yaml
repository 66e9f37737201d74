# Table 2 of the self-prediction paper: SEW ResNets on ImageNet-100 and ImageNet-1k.
# The paper does not say which 100 classes it took. List yours in imagenet100.txt, one folder's name on each line.
seeds: [0]
data:
  imagenet100: --data ImageNet --data.class_list imagenet100.txt
  imagenet1k: --data ImageNet
network: --model.backbone SEWResNet
# ImageNet is known to hold some validation images among its training ones. results.json counts those that are found.
test: --model.allow_seen_videos true
rows:
  ImageNet-100 SEW ResNet-34 LIF:
    finetune_on: imagenet100
    network: --model.backbone.depth 34 --model.backbone.neuron LIF
  ImageNet-100 SEW ResNet-34 S-LIF:
    finetune_on: imagenet100
    network: --model.backbone.depth 34 --model.backbone.neuron LIF --model.backbone.neuron.self_prediction true
  ImageNet-100 SEW ResNet-34 PLIF:
    finetune_on: imagenet100
    network: --model.backbone.depth 34 --model.backbone.neuron PLIF
  ImageNet-100 SEW ResNet-34 S-PLIF:
    finetune_on: imagenet100
    network: --model.backbone.depth 34 --model.backbone.neuron PLIF --model.backbone.neuron.self_prediction true
  ImageNet-1k SEW ResNet-18 PLIF:
    finetune_on: imagenet1k
    network: --model.backbone.depth 18 --model.backbone.neuron PLIF
  ImageNet-1k SEW ResNet-18 S-PLIF:
    finetune_on: imagenet1k
    network: --model.backbone.depth 18 --model.backbone.neuron PLIF --model.backbone.neuron.self_prediction true
