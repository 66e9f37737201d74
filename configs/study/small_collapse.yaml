# Do the other four objectives keep their embeddings apart in a short run, with PredNext and without? Does prediction
# with no objective? The report's Training section draws the spread. docs/learning.md has the results.
seeds: [0]
data:
  ucf101: --data UCF101
options: --data.size 32 --data.frames 4 --data.stride 8 --data.batch_size 32
network: --model.backbone SEWResNet --model.backbone.width 16
pretrain: --trainer.max_epochs 8
retrieve: --model.clips 3
pretrain_on: ucf101
retrieve_on: ucf101
rows:
  # At a learning rate of 0 BatchNorm alone learns its statistics, which retrieval needs.
  Random weights: {pretrain: --config simclr --model.lr 0 --trainer.max_epochs 3}
  MoCo: {pretrain: --config moco}
  MoCo + PredNext: {pretrain: --config moco --config prednext}
  BYOL: {pretrain: --config byol}
  BYOL + PredNext: {pretrain: --config byol --config prednext}
  SimSiam: {pretrain: --config simsiam}
  SimSiam + PredNext: {pretrain: --config simsiam --config prednext}
  Barlow Twins: {pretrain: --config barlow_twins}
  Barlow Twins + PredNext: {pretrain: --config barlow_twins --config prednext}
  Cross-view alone: {pretrain: --config simsiam --config prednext --model.auxiliary.alpha 1}
  Same-view alone: {pretrain: --config simsiam --config prednext --model.auxiliary.alpha 1 --model.auxiliary.cross_view false}
  # SimSiam's projector ends in a BatchNorm, which keeps the spread near 1 and so could hide a collapse. SimCLR's does not.
  Cross-view alone, plain projector: {pretrain: --config simclr --config prednext --model.auxiliary.alpha 1}
  Same-view alone, plain projector:
    pretrain: --config simclr --config prednext --model.auxiliary.alpha 1 --model.auxiliary.cross_view false
  Same-view alone, 32 epochs:
    pretrain: >-
      --config simsiam --config prednext --model.auxiliary.alpha 1 --model.auxiliary.cross_view false
      --trainer.max_epochs 32
  MoCo, 32 epochs: {pretrain: --config moco --trainer.max_epochs 32}
  MoCo, short queue: {pretrain: --config moco --model.queue_size 256}
