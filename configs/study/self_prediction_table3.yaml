# Table 3 of the self-prediction paper: sequential CIFAR-10, and whether the predicted spike keeps its gradient.
seeds: [0]
data:
  cifar10: --data CIFAR10
network: --model.backbone CIFAR10NetSeq
finetune_on: cifar10
rows:
  IF:
    network: --model.backbone.neuron IF
  S-IF detached:
    network: --model.backbone.neuron IF --model.backbone.neuron.self_prediction true --model.backbone.neuron.detach_prediction true
  S-IF:
    network: --model.backbone.neuron IF --model.backbone.neuron.self_prediction true
  LIF:
    network: --model.backbone.neuron LIF
  S-LIF detached:
    network: --model.backbone.neuron LIF --model.backbone.neuron.self_prediction true --model.backbone.neuron.detach_prediction true
  S-LIF:
    network: --model.backbone.neuron LIF --model.backbone.neuron.self_prediction true
  PLIF:
    network: --model.backbone.neuron PLIF
  S-PLIF detached:
    network: --model.backbone.neuron PLIF --model.backbone.neuron.self_prediction true --model.backbone.neuron.detach_prediction true
  S-PLIF:
    network: --model.backbone.neuron PLIF --model.backbone.neuron.self_prediction true
  CLIF:
    network: --model.backbone.neuron CLIF
  S-CLIF detached:
    network: --model.backbone.neuron CLIF --model.backbone.neuron.self_prediction true --model.backbone.neuron.detach_prediction true
  S-CLIF:
    network: --model.backbone.neuron CLIF --model.backbone.neuron.self_prediction true
