# Does self-prediction help on sequential CIFAR-10, at a scale that a CPU can run? docs/learning.md has the results.
# So short a training cannot pay for the recipe's strong augmentation, so only the flip is left.
seeds: [0, 1, 2]
data:
  cifar10: >-
    --data ImageFolder --data.augmentation.trivial_augment false --data.augmentation.erase 0
    --data.augmentation.mixup 0 --data.augmentation.cutmix 0
network: --model.backbone CIFAR10NetSeq --model.backbone.width 32 --model.backbone.neuron LIF
finetune: --trainer.max_epochs 8
finetune_on: cifar10
rows:
  LIF:
  S-LIF: {network: --model.backbone.neuron.self_prediction true}
