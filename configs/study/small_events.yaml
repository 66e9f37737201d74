# What pretraining adds on N-MNIST with a tenth of the labels. Made for 1,000 training recordings, so about ten a class.
seeds: [0, 1, 2]
data:
  nmnist: --data NMNIST
options: --data.frames 3 --trainer.monitors false
network: --model.backbone SEWResNet --model.backbone.width 16
pretrain: >-
  --config simclr --model.temperature 0.2 --model.hidden_dim 512 --model.projection_dim 128
  --model.normalise_projection true --model.lr 0.005 --model.weight_decay 0.05 --data.batch_size 64
  --trainer.max_epochs 15
finetune: >-
  --model.lr 0.003 --model.warmup 0.1 --model.weight_decay 0.05 --model.label_smoothing 0.1
  --data.label_share 0.1 --data.clips_per_video 10 --trainer.max_epochs 8
pretrain_on: nmnist
finetune_on: nmnist
retrieve_on: nmnist
rows:
  From scratch: {pretrain_on: null, retrieve_on: []}
  SimCLR:
  SimCLR + PredNext: {pretrain: --config prednext}
