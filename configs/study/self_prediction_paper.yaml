# The figures of the self-prediction paper (Huang et al., arXiv 2601.21823), for `prednext report`. It is no study.
# prednext_paper.yaml explains the layout. Where the paper is silent, the protocol is this package's default.
format_version: 1
paper: Huang et al., arXiv 2601.21823

settings:
  training: &training
    model: Finetune
    model.linear_probe: false
    lr: 0.1
    sgd_momentum: 0.9
    weight_decay: 0
    warmup: 0
    label_smoothing: 0.1
    accumulate_grad_batches: 1
    data.batch_size: 128
    data.columns: false
    data.augmentation.flip: 0.5
    data.augmentation.trivial_augment: true
    data.augmentation.erase: 0.1
    data.augmentation.mixup: 0.2
    data.augmentation.cutmix: 1
    # A neuron that is built in Python records only the arguments that it was given, hence None.
    model.backbone.neuron.self_prediction: {matches: None|False}
    model.backbone.neuron.detach_prediction: {matches: None|False}
    model.backbone.neuron.v_threshold: {matches: None|1|1.0}
    model.backbone.neuron.tau: {matches: None|2|2.0}
    model.backbone.neuron.decay_input: {matches: None|True}
    model.backbone.neuron.reset: {matches: None|hard}
  cifar10: {<<: *training, data.name: CIFAR10, data.size: 32, data.videos: 50000, epochs: 256}
  imagenet: &imagenet
    <<: *training
    data.name: ImageNet
    data.size: 224
    data.frames: 4
    data.augmentation.crop_area: [0.08, 1.0]
    epochs: 90
    model.backbone: SEWResNet
    model.backbone.width: 64
    model.backbone.stem: imagenet
  imagenet100: {<<: *imagenet, model.backbone.depth: 34, data.videos: {at_least: 120000}}
  imagenet1k: {<<: *imagenet, model.backbone.depth: 18, data.videos: {at_least: 1275000}}
  t4: {data.frames: 4}
  t8: {data.frames: 8}

  cifar10net: {model.backbone: CIFAR10Net, model.backbone.width: 128}
  sequential: {model.backbone: CIFAR10NetSeq, model.backbone.width: 128, data.columns: true, model.backbone.neuron.reset: soft}
  sew18: &resnet {model.backbone: SEWResNet, model.backbone.depth: 18, model.backbone.width: 64, model.backbone.stem: cifar}
  sew34: {<<: *resnet, model.backbone.depth: 34}
  spiking18: {<<: *resnet, model.backbone: SpikingResNet}
  spiking34: {<<: *resnet, model.backbone: SpikingResNet, model.backbone.depth: 34}

  if: {model.backbone.neuron: IF}
  lif: {model.backbone.neuron: {matches: None|LIF}}
  plif: {model.backbone.neuron: PLIF}
  clif: {model.backbone.neuron: CLIF, model.backbone.neuron.reset: soft}
  predicts: {model.backbone.neuron.self_prediction: true}
  detached: {model.backbone.neuron.detach_prediction: true}

  test_cifar10: {model: Finetune, data.name: CIFAR10, data.size: 32, videos: 10000, seen_videos: 0}
  test_imagenet100: {model: Finetune, data.name: ImageNet, data.size: 224, data.frames: 4, videos: 5000}
  test_imagenet1k: {model: Finetune, data.name: ImageNet, data.size: 224, data.frames: 4, videos: 50000}

  # Tables 5 to 7.
  td3:
    model: TD3
    steps: 1000000
    lr: 0.0003
    model.env_options: null
    model.hidden: [256, 256]
    model.batch_size: 256
    model.buffer_size: 1000000
    model.random_steps: 25000
    model.discount: 0.99
    model.target_rate: 0.005
    model.actor_every: 2
    model.exploration_noise: 0.1
    model.target_noise: 0.2
    model.target_noise_clip: 0.5
    model.evaluate_every: 5000
    model.evaluation_episodes: 10
  ant: {model.env: Ant-v4}
  halfcheetah: {model.env: HalfCheetah-v4}
  hopper: {model.env: Hopper-v4}
  walker2d: {model.env: Walker2d-v4}
  ann: {model.framework: ann}
  vanilla: &spiking
    model.framework: vanilla
    model.time_steps: 5
    model.population: 10
    model.neuron: PLIF
    model.neuron.tau: 4
    model.neuron.decay_input: false
    model.neuron.detach_reset: false
    model.neuron.surrogate: rectangle
    model.neuron.v_threshold: {matches: None|0.5}
    model.neuron.reset: {matches: None|hard}
    model.neuron.self_prediction: {matches: None|False}
    model.neuron.detach_prediction: {matches: None|False}
  proxy: {<<: *spiking, model.framework: proxy, model.proxy_hidden: [512, 512], model.proxy_lr: 0.003, model.proxy_steps: 1}
  actor_predicts: {model.neuron.self_prediction: true}

tables:
  Table 1:
    scores: [best_top1]
    figures:
      cifar10 t4 cifar10net if > test_cifar10 t4: [94.33]
      cifar10 t4 cifar10net if predicts > test_cifar10 t4: [94.24]
      cifar10 t4 cifar10net lif > test_cifar10 t4: [93.54]
      cifar10 t4 cifar10net lif predicts > test_cifar10 t4: [93.84]
      cifar10 t4 cifar10net plif > test_cifar10 t4: [93.85]
      cifar10 t4 cifar10net plif predicts > test_cifar10 t4: [94.39]
      cifar10 t4 cifar10net clif > test_cifar10 t4: [94.20]
      cifar10 t4 cifar10net clif predicts > test_cifar10 t4: [94.70]
      cifar10 t8 cifar10net if > test_cifar10 t8: [94.21]
      cifar10 t8 cifar10net if predicts > test_cifar10 t8: [94.84]
      cifar10 t8 cifar10net lif > test_cifar10 t8: [93.60]
      cifar10 t8 cifar10net lif predicts > test_cifar10 t8: [94.85]
      cifar10 t8 cifar10net plif > test_cifar10 t8: [94.05]
      cifar10 t8 cifar10net plif predicts > test_cifar10 t8: [94.85]
      cifar10 t8 cifar10net clif > test_cifar10 t8: [94.23]
      cifar10 t8 cifar10net clif predicts > test_cifar10 t8: [94.38]
      cifar10 t4 sew18 if > test_cifar10 t4: [94.53]
      cifar10 t4 sew18 if predicts > test_cifar10 t4: [94.20]
      cifar10 t4 sew18 lif > test_cifar10 t4: [94.99]
      cifar10 t4 sew18 lif predicts > test_cifar10 t4: [95.04]
      cifar10 t4 sew18 plif > test_cifar10 t4: [95.21]
      cifar10 t4 sew18 plif predicts > test_cifar10 t4: [95.25]
      cifar10 t4 sew18 clif > test_cifar10 t4: [94.92]
      cifar10 t4 sew18 clif predicts > test_cifar10 t4: [95.42]
      cifar10 t8 sew18 if > test_cifar10 t8: [94.50]
      cifar10 t8 sew18 if predicts > test_cifar10 t8: [94.78]
      cifar10 t8 sew18 lif > test_cifar10 t8: [95.04]
      cifar10 t8 sew18 lif predicts > test_cifar10 t8: [95.56]
      cifar10 t8 sew18 plif > test_cifar10 t8: [95.04]
      cifar10 t8 sew18 plif predicts > test_cifar10 t8: [95.73]
      cifar10 t8 sew18 clif > test_cifar10 t8: [95.31]
      cifar10 t8 sew18 clif predicts > test_cifar10 t8: [95.26]
      cifar10 t4 sew34 if > test_cifar10 t4: [95.49]
      cifar10 t4 sew34 if predicts > test_cifar10 t4: [95.59]
      cifar10 t4 sew34 lif > test_cifar10 t4: [95.42]
      cifar10 t4 sew34 lif predicts > test_cifar10 t4: [95.86]
      cifar10 t4 sew34 plif > test_cifar10 t4: [95.57]
      cifar10 t4 sew34 plif predicts > test_cifar10 t4: [95.87]
      cifar10 t4 sew34 clif > test_cifar10 t4: [95.54]
      cifar10 t4 sew34 clif predicts > test_cifar10 t4: [96.11]
      cifar10 t8 sew34 if > test_cifar10 t8: [95.58]
      cifar10 t8 sew34 if predicts > test_cifar10 t8: [95.73]
      cifar10 t8 sew34 lif > test_cifar10 t8: [94.54]
      cifar10 t8 sew34 lif predicts > test_cifar10 t8: [96.16]
      cifar10 t8 sew34 plif > test_cifar10 t8: [93.49]
      cifar10 t8 sew34 plif predicts > test_cifar10 t8: [96.33]
      cifar10 t8 sew34 clif > test_cifar10 t8: [94.87]
      cifar10 t8 sew34 clif predicts > test_cifar10 t8: [95.99]
      cifar10 t4 spiking18 if > test_cifar10 t4: [94.93]
      cifar10 t4 spiking18 if predicts > test_cifar10 t4: [94.98]
      cifar10 t4 spiking18 lif > test_cifar10 t4: [93.43]
      cifar10 t4 spiking18 lif predicts > test_cifar10 t4: [95.05]
      cifar10 t4 spiking18 plif > test_cifar10 t4: [94.26]
      cifar10 t4 spiking18 plif predicts > test_cifar10 t4: [95.05]
      cifar10 t4 spiking18 clif > test_cifar10 t4: [95.16]
      cifar10 t4 spiking18 clif predicts > test_cifar10 t4: [95.29]
      cifar10 t8 spiking18 if > test_cifar10 t8: [95.16]
      cifar10 t8 spiking18 if predicts > test_cifar10 t8: [95.42]
      cifar10 t8 spiking18 lif > test_cifar10 t8: [94.21]
      cifar10 t8 spiking18 lif predicts > test_cifar10 t8: [95.41]
      cifar10 t8 spiking18 plif > test_cifar10 t8: [94.30]
      cifar10 t8 spiking18 plif predicts > test_cifar10 t8: [95.43]
      cifar10 t8 spiking18 clif > test_cifar10 t8: [95.52]
      cifar10 t8 spiking18 clif predicts > test_cifar10 t8: [95.67]
      cifar10 t4 spiking34 if > test_cifar10 t4: [94.89]
      cifar10 t4 spiking34 if predicts > test_cifar10 t4: [94.67]
      cifar10 t4 spiking34 lif > test_cifar10 t4: [91.45]
      cifar10 t4 spiking34 lif predicts > test_cifar10 t4: [92.43]
      cifar10 t4 spiking34 plif > test_cifar10 t4: [93.16]
      cifar10 t4 spiking34 plif predicts > test_cifar10 t4: [93.48]
      cifar10 t4 spiking34 clif > test_cifar10 t4: [94.58]
      cifar10 t4 spiking34 clif predicts > test_cifar10 t4: [95.04]
      cifar10 t8 spiking34 if > test_cifar10 t8: [94.96]
      cifar10 t8 spiking34 if predicts > test_cifar10 t8: [94.96]
      cifar10 t8 spiking34 lif > test_cifar10 t8: [87.71]
      cifar10 t8 spiking34 lif predicts > test_cifar10 t8: [93.82]
      cifar10 t8 spiking34 plif > test_cifar10 t8: [88.93]
      cifar10 t8 spiking34 plif predicts > test_cifar10 t8: [92.76]
      cifar10 t8 spiking34 clif > test_cifar10 t8: [94.57]
      cifar10 t8 spiking34 clif predicts > test_cifar10 t8: [94.60]
  Table 2:
    scores: [best_top1]
    figures:
      imagenet100 lif > test_imagenet100: [65.80]
      imagenet100 lif predicts > test_imagenet100: [69.06]
      imagenet100 plif > test_imagenet100: [68.30]
      imagenet100 plif predicts > test_imagenet100: [68.94]
      imagenet1k plif > test_imagenet1k: [64.25]
      imagenet1k plif predicts > test_imagenet1k: [64.45]
  Table 3:
    scores: [best_top1]
    figures:
      cifar10 sequential if > test_cifar10: [71.74]
      cifar10 sequential if predicts detached > test_cifar10: [69.08]
      cifar10 sequential if predicts > test_cifar10: [74.86]
      cifar10 sequential lif > test_cifar10: [80.11]
      cifar10 sequential lif predicts detached > test_cifar10: [81.43]
      cifar10 sequential lif predicts > test_cifar10: [82.38]
      cifar10 sequential plif > test_cifar10: [82.54]
      cifar10 sequential plif predicts detached > test_cifar10: [83.03]
      cifar10 sequential plif predicts > test_cifar10: [83.52]
      cifar10 sequential clif > test_cifar10: [79.55]
      cifar10 sequential clif predicts detached > test_cifar10: [81.08]
      cifar10 sequential clif predicts > test_cifar10: [82.32]
  # The spread is one standard deviation over five seeds. The gain, in percent, is the method's over all four tasks.
  Table 4:
    percent: false
    scores: [return, spread, gain]
    figures:
      td3 ant ann: [4932, 1287, 0.00]
      td3 halfcheetah ann: [10554, 561, 0.00]
      td3 hopper ann: [3349, 151, 0.00]
      td3 walker2d ann: [4050, 323, 0.00]
      td3 ant vanilla: [4912, 1009, -2.99]
      td3 halfcheetah vanilla: [9252, 520, -2.99]
      td3 hopper vanilla: [3414, 122, -2.99]
      td3 walker2d vanilla: [4003, 274, -2.99]
      td3 ant vanilla actor_predicts: [4981, 607, 0.74]
      td3 halfcheetah vanilla actor_predicts: [9828, 594, 0.74]
      td3 hopper vanilla actor_predicts: [3462, 128, 0.74]
      td3 walker2d vanilla actor_predicts: [4271, 485, 0.74]
      td3 ant proxy: [5259, 326, 1.20]
      td3 halfcheetah proxy: [9219, 216, 1.20]
      td3 hopper proxy: [3384, 100, 1.20]
      td3 walker2d proxy: [4445, 217, 1.20]
      td3 ant proxy actor_predicts: [5527, 151, 3.28]
      td3 halfcheetah proxy actor_predicts: [9405, 597, 3.28]
      td3 hopper proxy actor_predicts: [3380, 105, 3.28]
      td3 walker2d proxy actor_predicts: [4497, 391, 3.28]
