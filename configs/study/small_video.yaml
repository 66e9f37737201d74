# Does pretraining help, and PredNext beyond it, at a scale that a CPU can run? Made for ten classes of UCF101.
# All that is not named here is the default. docs/learning.md has the results.
seeds: [0, 1, 2]
data:
  ucf101: --data UCF101
options: --data.size 64 --data.frames 8 --data.stride 4 --data.batch_size 32
network: --model.backbone SEWResNet --model.backbone.width 32
pretrain: --config simclr --trainer.max_epochs 15
finetune: --trainer.max_epochs 10
retrieve: --model.clips 3
pretrain_on: ucf101
finetune_on: ucf101
retrieve_on: ucf101
rows:
  No pretraining: {pretrain_on: null, retrieve_on: []}
  # At a learning rate of 0 BatchNorm alone learns its statistics, which retrieval needs.
  Random weights: {pretrain: --model.lr 0 --trainer.max_epochs 3, finetune_on: []}
  SimCLR:
  SimCLR + PredNext: {pretrain: --config prednext}
