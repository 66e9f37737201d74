# What the PredNext paper leaves open, one choice at a time, scored on recordings held out of the training list.
# Made for 19 classes of UCF101. Run it in a checkout with `python -m prednext_lightning`, which finds `benchmarks`.
seeds: [0]
data:
  ucf101: --data UCF101 --data.tuning_share 0.25
options: --data.size 48 --data.frames 8 --data.stride 4 --trainer.monitors false
network: --model.backbone SEWResNet --model.backbone.width 16 --model.backbone.input difference
pretrain: >-
  --config simclr --model.temperature 0.2 --model.hidden_dim 512 --model.projection_dim 128
  --model.normalise_projection true --model.lr 0.003 --model.weight_decay 0.05 --data.batch_size 64
  --data.augmentation.independent_starts true --data.clips_per_video 10 --trainer.max_epochs 2
finetune: >-
  --model.linear_probe true --model.test_clips 6 --data.batch_size 32 --data.clips_per_video 10 --trainer.max_epochs 1
retrieve: --model.clips 6
pretrain_on: ucf101
finetune_on: ucf101
retrieve_on: ucf101
rows:
  SimCLR:
  SimCLR, both views from one time: {pretrain: --data.augmentation.independent_starts false}
  PredNext: {pretrain: --config prednext}
  PredNext, alpha 0.2: {pretrain: --config prednext --model.auxiliary.alpha 0.2}
  PredNext, alpha 0.8: {pretrain: --config prednext --model.auxiliary.alpha 0.8}
  PredNext, gap 32: {pretrain: --config prednext --model.auxiliary.gap 32}
  PredNext, summed over steps: {pretrain: --model.auxiliary benchmarks.readings.SummedPredNext}
  PredNext, BatchNorm per step: {pretrain: --config prednext, network: --model.backbone benchmarks.readings.StepNormResNet}
