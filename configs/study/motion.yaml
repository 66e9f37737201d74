# What a binary network learns from frame differences alone, with no outside weights: from labels, from pretraining, and
# from both. Made for 19 classes of UCF101 and a CPU. docs/learning.md has the results.
seeds: [0, 1, 2]
data:
  ucf101: --data UCF101
options: --data.size 48 --data.frames 8 --data.stride 4 --trainer.monitors false
network: --model.backbone SEWResNet --model.backbone.width 16 --model.backbone.input difference
pretrain: >-
  --config simclr --model.temperature 0.2 --model.hidden_dim 512 --model.projection_dim 128
  --model.normalise_projection true --model.lr 0.003 --model.weight_decay 0.05 --data.batch_size 64
  --data.augmentation.independent_starts true --data.clips_per_video 10 --trainer.max_epochs 3
finetune: >-
  --model.lr 0.003 --model.warmup 0.1 --model.weight_decay 0.05 --model.label_smoothing 0.1 --model.test_clips 6
  --data.batch_size 32 --data.clips_per_video 10
retrieve: --model.clips 6
pretrain_on: ucf101
finetune_on: ucf101
retrieve_on: []
rows:
  From scratch: {pretrain_on: null, finetune: --trainer.max_epochs 7}
  From scratch, a fifth of the labels: {pretrain_on: null, finetune: &fifth --data.label_share 0.2 --trainer.max_epochs 8}
  SimCLR, a fifth of the labels: {finetune: *fifth}
  SimCLR, linear probe: {retrieve_on: ucf101, finetune: &probe --model.linear_probe true --model.lr 0.01 --trainer.max_epochs 1}
  SimCLR + PredNext, a fifth of the labels: {pretrain: --config prednext, finetune: *fifth}
  SimCLR + PredNext, linear probe: {pretrain: --config prednext, retrieve_on: ucf101, finetune: *probe}
  From scratch, longer: {pretrain_on: null, finetune: --trainer.max_epochs 16}
  From scratch, a fifth of the labels, longer: {pretrain_on: null, finetune: --data.label_share 0.2 --trainer.max_epochs 16}
  SimCLR, a fifth of the labels, longer: {pretrain: --trainer.max_epochs 9, retrieve_on: ucf101, finetune: *fifth}
