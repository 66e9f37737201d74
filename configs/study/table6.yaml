# Table 6 of the PredNext paper: step prediction and clip prediction, alone and together.
seeds: [0, 1, 2]
data:
  ucf101: --data UCF101
  hmdb51: --data HMDB51
pretrain_on: ucf101
finetune_on: [ucf101, hmdb51]
rows:
  SimSiam: {pretrain: --config simsiam}
  SimSiam + step: {pretrain: --config simsiam --config prednext --model.auxiliary.clip false}
  SimSiam + clip: {pretrain: --config simsiam --config prednext --model.auxiliary.step false}
  SimSiam + PredNext: {pretrain: --config simsiam --config prednext}
  SimCLR: {pretrain: --config simclr}
  SimCLR + step: {pretrain: --config simclr --config prednext --model.auxiliary.clip false}
  SimCLR + clip: {pretrain: --config simclr --config prednext --model.auxiliary.step false}
  SimCLR + PredNext: {pretrain: --config simclr --config prednext}
