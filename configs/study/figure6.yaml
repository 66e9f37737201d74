# Figure 6 of the PredNext paper: (a) how far ahead to predict, (b) the heads' width, (c) the clip's length and stride.
# The first row is a point of all three: 1 step ahead, 512 wide, 16 frames at stride 2.
# The paper's text names neither the objective, nor the data, nor the steps of (a). Those are our choice.
seeds: [0, 1, 2]
data:
  ucf101: --data UCF101
pretrain: --config simsiam --config prednext
pretrain_on: ucf101
finetune_on: ucf101
rows:
  Default:
  2 steps ahead: {pretrain: --model.auxiliary.steps_ahead 2}
  4 steps ahead: {pretrain: --model.auxiliary.steps_ahead 4}
  8 steps ahead: {pretrain: --model.auxiliary.steps_ahead 8}
  Heads 64 wide: {pretrain: --model.auxiliary.hidden_dim 64}
  Heads 128 wide: {pretrain: --model.auxiliary.hidden_dim 128}
  Heads 256 wide: {pretrain: --model.auxiliary.hidden_dim 256}
  Heads 1024 wide: {pretrain: --model.auxiliary.hidden_dim 1024}
  10 frames, stride 1: {options: --data.frames 10 --data.stride 1}
  10 frames, stride 2: {options: --data.frames 10 --data.stride 2}
  10 frames, stride 4: {options: --data.frames 10 --data.stride 4}
  16 frames, stride 1: {options: --data.frames 16 --data.stride 1}
  16 frames, stride 4: {options: --data.frames 16 --data.stride 4}
