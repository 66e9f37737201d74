# Table 5 of the PredNext paper: retrieval after pretraining on UCF101. Its report also draws figures 1, 4, 5 and 8.
seeds: [0, 1, 2]
data:
  ucf101: --data UCF101
  hmdb51: --data HMDB51
weights:
  imagenet: timm/resnet18.tv_in1k
pretrain_on: ucf101
retrieve_on: [ucf101, hmdb51]
rows:
  SimCLR: {pretrain: --config simclr}
  SimCLR + PredNext: {pretrain: --config simclr --config prednext}
  SimSiam: {pretrain: --config simsiam}
  SimSiam + PredNext: {pretrain: --config simsiam --config prednext}
  SimSiam + PredNext, ImageNet: {start_from: imagenet, pretrain: --config simsiam --config prednext}
