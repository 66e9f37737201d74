# Table 7 of the PredNext paper: predicting the other view or the same one, beside SimSiam's loss or alone.
seeds: [0, 1, 2]
data:
  ucf101: --data UCF101
  hmdb51: --data HMDB51
pretrain: --config simsiam --config prednext
pretrain_on: ucf101
finetune_on: [ucf101, hmdb51]
rows:
  Cross-view:
  Same-view: {pretrain: --model.auxiliary.cross_view false}
  Cross-view alone: {pretrain: --model.auxiliary.alpha 1}
  Same-view alone: {pretrain: --model.auxiliary.alpha 1 --model.auxiliary.cross_view false}
