# The figures in the text of the PredNext paper (Dong et al., arXiv 2509.24844), for `prednext report`. It is no study.
#
# A figure's key is its protocol: each training that the weights went through, then the test, joined by ">".
# Each of those is a list of names from `settings`, of which the later win. A run must have every setting named.
format_version: 1
paper: Dong et al., arXiv 2509.24844

settings:
  network: &network
    model.backbone: SEWResNet
    model.backbone.depth: 18
    model.backbone.width: 64
    model.backbone.neuron: null
    model.backbone.stem: standard
    model.backbone.input: {matches: "None|rgb"}  # Earlier releases record none.
  # The paper does not say which ImageNet weights it took, so any whose name says so will do.
  imagenet: {weights: {matches: ".*(in1k|imagenet|sew18).*"}}

  training: &training
    <<: *network
    accumulate_grad_batches: 1
    data.batch_size: 128
    data.clips_per_video: 1
    data.fps: null
    data.augmentation.crop_area: [0.2, 0.766]
    data.augmentation.crop_ratio: [0.75, 1.3333]
    data.augmentation.flip: 0.5
    data.augmentation.rand_augment: &none {matches: 'None|0(\.0)?'}
    data.augmentation.mixup: *none
    data.augmentation.cutmix: *none
    data.label_share: null
    data.tuning_share: null
  pretraining: &pretraining
    <<: *training
    model.auxiliary: null
    model.hidden_dim: 2048
    lr: 0.002
    weight_decay: 1.0e-6
    warmup: 0.1
    data.augmentation.jitter: 0.8
    data.augmentation.brightness: 0.6
    data.augmentation.contrast: 0.6
    data.augmentation.saturation: 0.6
    data.augmentation.hue: 0.1
    data.augmentation.grey: 0.2
    data.augmentation.blur: 0
    data.augmentation.independent_starts: false
  finetuning: &finetuning
    <<: *training
    model: Finetune
    model.linear_probe: false
    model.auxiliary: null
    lr: 0.0003
    weight_decay: 0
    warmup: 0
    layer_decay: null
    backbone_lr_share: null

  simclr: {<<: *pretraining, model: SimCLR, model.temperature: 0.5, model.projection_dim: 256}
  moco:
    <<: *pretraining
    model: MoCo
    model.temperature: 0.5
    model.momentum: 0.99
    model.queue_size: 4096
    model.projection_dim: 256
  byol: {<<: *pretraining, model: BYOL, model.momentum: 0.99, model.projection_dim: 2048, model.predictor_dim: 512}
  barlow_twins:
    <<: *pretraining
    model: BarlowTwins
    model.projection_dim: 1024
    model.off_diagonal_weight: 0.0051
    model.scale: 0.024
  simsiam: {<<: *pretraining, model: SimSiam, model.projection_dim: 2048, model.predictor_dim: 512}
  rho: {data.augmentation.independent_starts: true}
  cvrl:
    data.augmentation.independent_starts: true
    data.augmentation.brightness: 0.8
    data.augmentation.contrast: 0.8
    data.augmentation.saturation: 0.8
    data.augmentation.hue: 0.2
    data.augmentation.blur: 0.5
    data.augmentation.blur_sigma: [0.1, 2.0]

  prednext:
    model.auxiliary: PredNext
    model.auxiliary.alpha: 0.5
    model.auxiliary.step: true
    model.auxiliary.clip: true
    model.auxiliary.cross_view: true
    model.auxiliary.steps_ahead: 1
    model.auxiliary.hidden_dim: 512
    model.auxiliary.gap: 0
  step_only: {model.auxiliary.clip: false}
  clip_only: {model.auxiliary.step: false}
  same_view: {model.auxiliary.cross_view: false}
  alone: {model.auxiliary.alpha: 1}

  # The counts allow for a few unreadable files, and in Kinetics for the fifth that may have left YouTube.
  ucf101: &ucf101 {data.name: UCF101, data.split: 1, data.frames: 16, data.stride: 2, data.size: 128}
  hmdb51: &hmdb51 {data.name: HMDB51, data.split: 1, data.frames: 16, data.stride: 2, data.size: 128}
  kinetics: &kinetics {data.name: MiniKinetics, data.frames: 8, data.stride: 8, data.size: 112}
  on_ucf101: {<<: *ucf101, data.videos: {at_least: 9490}, epochs: 200}
  on_kinetics: {<<: *kinetics, data.videos: {at_least: 64000}, epochs: 120}
  tune_ucf101: {<<: [*finetuning, *ucf101], data.videos: {at_least: 9490}, epochs: 100}
  tune_hmdb51: {<<: [*finetuning, *hmdb51], data.videos: {at_least: 3550}, epochs: 100}
  tune_kinetics: {<<: [*finetuning, *kinetics], data.videos: {at_least: 64000}, epochs: 50}

  testing: &testing {<<: *network, seen_videos: 0, data.fps: null}
  classifying: &classifying {<<: *testing, model: Finetune, clips: 3}
  # The paper's "10 frames per video" is read as 10 clips, or as one clip of 10 frames.
  retrieving: &retrieving {<<: *testing, model: Retrieval, model.clips: 10, model.frames: {matches: None|10}}
  test_ucf101: {<<: [*classifying, *ucf101], videos: {at_least: 3765}}
  test_hmdb51: {<<: [*classifying, *hmdb51], videos: {at_least: 1522}}
  test_kinetics: {<<: [*classifying, *kinetics], videos: {at_least: 4000}}
  retrieve_ucf101: {<<: [*retrieving, *ucf101], videos: {at_least: 3765}, gallery_videos: {at_least: 9490}}
  retrieve_hmdb51: {<<: [*retrieving, *hmdb51], videos: {at_least: 1522}, gallery_videos: {at_least: 3550}}

# In percent. Where two tables give one protocol, the report shows the first.
tables:
  # The last row's label is lost in the text. We take it for PredNext on SimSiam from ImageNet's weights.
  Table 3:
    scores: [top1, top5]
    figures:
      tune_ucf101 > test_ucf101: [44.07, 70.84]
      tune_hmdb51 > test_hmdb51: [18.04, 45.69]
      tune_kinetics > test_kinetics: [40.53, 68.59]
      imagenet > tune_ucf101 > test_ucf101: [64.42, 87.36]
      imagenet > tune_hmdb51 > test_hmdb51: [34.31, 67.84]
      imagenet > tune_kinetics > test_kinetics: [50.48, 76.53]
      imagenet > tune_kinetics > tune_ucf101 > test_ucf101: [70.02, 91.62]
      imagenet > tune_kinetics > tune_hmdb51 > test_hmdb51: [44.97, 78.37]
      simclr on_ucf101 > tune_ucf101 > test_ucf101: [57.04, 83.82]
      simclr on_ucf101 > tune_hmdb51 > test_hmdb51: [30.59, 64.97]
      simclr on_kinetics > tune_ucf101 > test_ucf101: [59.03, 85.96]
      simclr on_kinetics > tune_hmdb51 > test_hmdb51: [35.42, 67.97]
      simclr on_kinetics > tune_kinetics > test_kinetics: [50.61, 77.16]
      moco on_ucf101 > tune_ucf101 > test_ucf101: [49.70, 79.70]
      moco on_ucf101 > tune_hmdb51 > test_hmdb51: [28.04, 62.22]
      moco on_kinetics > tune_ucf101 > test_ucf101: [45.63, 76.55]
      moco on_kinetics > tune_hmdb51 > test_hmdb51: [20.72, 46.86]
      moco on_kinetics > tune_kinetics > test_kinetics: [42.65, 70.23]
      byol on_ucf101 > tune_ucf101 > test_ucf101: [56.41, 83.18]
      byol on_ucf101 > tune_hmdb51 > test_hmdb51: [29.35, 64.58]
      byol on_kinetics > tune_ucf101 > test_ucf101: [59.27, 86.23]
      byol on_kinetics > tune_hmdb51 > test_hmdb51: [36.74, 68.24]
      byol on_kinetics > tune_kinetics > test_kinetics: [51.23, 77.69]
      barlow_twins on_ucf101 > tune_ucf101 > test_ucf101: [56.15, 84.25]
      barlow_twins on_ucf101 > tune_hmdb51 > test_hmdb51: [30.33, 64.12]
      barlow_twins on_kinetics > tune_ucf101 > test_ucf101: [58.04, 85.83]
      barlow_twins on_kinetics > tune_hmdb51 > test_hmdb51: [36.53, 68.17]
      barlow_twins on_kinetics > tune_kinetics > test_kinetics: [51.28, 77.61]
      simsiam on_ucf101 > tune_ucf101 > test_ucf101: [50.81, 81.07]
      simsiam on_ucf101 > tune_hmdb51 > test_hmdb51: [28.10, 63.46]
      simsiam on_kinetics > tune_ucf101 > test_ucf101: [43.77, 74.89]
      simsiam on_kinetics > tune_hmdb51 > test_hmdb51: [19.08, 45.75]
      simsiam on_kinetics > tune_kinetics > test_kinetics: [41.52, 69.75]
      imagenet > simsiam on_ucf101 > tune_ucf101 > test_ucf101: [70.32, 91.56]
      imagenet > simsiam on_ucf101 > tune_hmdb51 > test_hmdb51: [39.65, 74.35]
      imagenet > simsiam on_kinetics > tune_ucf101 > test_ucf101: [68.70, 91.91]
      imagenet > simsiam on_kinetics > tune_hmdb51 > test_hmdb51: [36.67, 73.53]
      simsiam rho on_ucf101 > tune_ucf101 > test_ucf101: [52.05, 81.75]
      simsiam rho on_ucf101 > tune_hmdb51 > test_hmdb51: [28.56, 64.30]
      simsiam cvrl on_ucf101 > tune_ucf101 > test_ucf101: [52.81, 82.15]
      simsiam cvrl on_ucf101 > tune_hmdb51 > test_hmdb51: [29.22, 64.38]
      simclr prednext on_ucf101 > tune_ucf101 > test_ucf101: [59.47, 85.28]
      simclr prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [31.58, 66.19]
      simclr prednext on_kinetics > tune_ucf101 > test_ucf101: [61.06, 87.21]
      simclr prednext on_kinetics > tune_hmdb51 > test_hmdb51: [36.80, 68.37]
      simclr prednext on_kinetics > tune_kinetics > test_kinetics: [53.61, 78.59]
      moco prednext on_ucf101 > tune_ucf101 > test_ucf101: [54.98, 82.87]
      moco prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [29.60, 64.31]
      moco prednext on_kinetics > tune_ucf101 > test_ucf101: [51.60, 79.65]
      moco prednext on_kinetics > tune_hmdb51 > test_hmdb51: [25.69, 51.37]
      moco prednext on_kinetics > tune_kinetics > test_kinetics: [46.51, 73.64]
      byol prednext on_ucf101 > tune_ucf101 > test_ucf101: [58.58, 83.82]
      byol prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [31.57, 64.51]
      byol prednext on_kinetics > tune_ucf101 > test_ucf101: [62.01, 88.26]
      byol prednext on_kinetics > tune_hmdb51 > test_hmdb51: [37.25, 69.28]
      byol prednext on_kinetics > tune_kinetics > test_kinetics: [54.37, 79.61]
      barlow_twins prednext on_ucf101 > tune_ucf101 > test_ucf101: [59.76, 84.85]
      barlow_twins prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [31.18, 66.01]
      barlow_twins prednext on_kinetics > tune_ucf101 > test_ucf101: [62.75, 88.66]
      barlow_twins prednext on_kinetics > tune_hmdb51 > test_hmdb51: [37.65, 69.35]
      barlow_twins prednext on_kinetics > tune_kinetics > test_kinetics: [54.68, 79.85]
      simsiam prednext on_ucf101 > tune_ucf101 > test_ucf101: [54.93, 82.77]
      simsiam prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [30.00, 64.37]
      simsiam prednext on_kinetics > tune_ucf101 > test_ucf101: [50.65, 79.01]
      simsiam prednext on_kinetics > tune_hmdb51 > test_hmdb51: [25.03, 51.04]
      simsiam prednext on_kinetics > tune_kinetics > test_kinetics: [46.31, 73.68]
      imagenet > simsiam prednext on_ucf101 > tune_ucf101 > test_ucf101: [72.24, 91.81]
      imagenet > simsiam prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [41.50, 75.42]
      imagenet > simsiam prednext on_kinetics > tune_ucf101 > test_ucf101: [71.66, 92.07]
      imagenet > simsiam prednext on_kinetics > tune_hmdb51 > test_hmdb51: [38.63, 74.25]
  # Its two accuracies are table 3's. The figures of forced consistency are lost in the text.
  Table 4:
    scores: [consistency]
    figures:
      imagenet > simsiam on_ucf101 > retrieve_ucf101: [77.3]
      imagenet > simsiam prednext on_ucf101 > retrieve_ucf101: [81.9]
  # The last row's label is lost here too, and we take it in the same way.
  Table 5:
    scores: [recall@1, recall@5, recall@10, recall@20]
    figures:
      simclr on_ucf101 > retrieve_ucf101: [34.58, 55.72, 65.50, 74.70]
      simclr on_ucf101 > retrieve_hmdb51: [12.22, 34.71, 49.67, 64.71]
      simclr prednext on_ucf101 > retrieve_ucf101: [37.09, 56.01, 66.38, 75.20]
      simclr prednext on_ucf101 > retrieve_hmdb51: [13.60, 35.36, 50.32, 66.86]
      simsiam on_ucf101 > retrieve_ucf101: [27.84, 48.53, 59.79, 71.56]
      simsiam on_ucf101 > retrieve_hmdb51: [11.70, 32.68, 45.95, 60.98]
      simsiam prednext on_ucf101 > retrieve_ucf101: [36.27, 55.70, 65.13, 74.15]
      simsiam prednext on_ucf101 > retrieve_hmdb51: [13.20, 35.16, 47.32, 64.05]
      imagenet > simsiam prednext on_ucf101 > retrieve_ucf101: [53.19, 69.39, 76.53, 83.11]
      imagenet > simsiam prednext on_ucf101 > retrieve_hmdb51: [15.95, 40.46, 53.53, 68.43]
  # Its ticks are lost. The text says that clip prediction helps more than step prediction, which orders the rows.
  Table 6:
    scores: [top1, top5]
    figures:
      simsiam on_ucf101 > tune_ucf101 > test_ucf101: [50.81, 81.07]
      simsiam on_ucf101 > tune_hmdb51 > test_hmdb51: [28.10, 63.46]
      simsiam prednext step_only on_ucf101 > tune_ucf101 > test_ucf101: [51.33, 81.26]
      simsiam prednext step_only on_ucf101 > tune_hmdb51 > test_hmdb51: [28.76, 63.73]
      simsiam prednext clip_only on_ucf101 > tune_ucf101 > test_ucf101: [54.40, 82.37]
      simsiam prednext clip_only on_ucf101 > tune_hmdb51 > test_hmdb51: [29.54, 64.12]
      simsiam prednext on_ucf101 > tune_ucf101 > test_ucf101: [54.93, 82.77]
      simsiam prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [30.00, 64.37]
      simclr on_ucf101 > tune_ucf101 > test_ucf101: [57.04, 83.82]
      simclr on_ucf101 > tune_hmdb51 > test_hmdb51: [30.59, 64.97]
      simclr prednext step_only on_ucf101 > tune_ucf101 > test_ucf101: [57.86, 84.14]
      simclr prednext step_only on_ucf101 > tune_hmdb51 > test_hmdb51: [30.65, 65.03]
      simclr prednext clip_only on_ucf101 > tune_ucf101 > test_ucf101: [59.21, 84.96]
      simclr prednext clip_only on_ucf101 > tune_hmdb51 > test_hmdb51: [31.18, 66.01]
      simclr prednext on_ucf101 > tune_ucf101 > test_ucf101: [59.48, 85.28]
      simclr prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [31.57, 66.34]
  Table 7:
    scores: [top1]
    figures:
      simsiam prednext on_ucf101 > tune_ucf101 > test_ucf101: [54.93]
      simsiam prednext same_view on_ucf101 > tune_ucf101 > test_ucf101: [53.66]
      simsiam prednext alone on_ucf101 > tune_ucf101 > test_ucf101: [52.37]
      simsiam prednext same_view alone on_ucf101 > tune_ucf101 > test_ucf101: [5.03]
      simsiam prednext on_ucf101 > tune_hmdb51 > test_hmdb51: [30.00]
      simsiam prednext same_view on_ucf101 > tune_hmdb51 > test_hmdb51: [29.67]
      simsiam prednext alone on_ucf101 > tune_hmdb51 > test_hmdb51: [29.41]
      simsiam prednext same_view alone on_ucf101 > tune_hmdb51 > test_hmdb51: [3.07]
