# Table 4 of the PredNext paper: consistency that is learned by prediction, against consistency that is forced.
# The retrieval test measures each pretrained network's consistency.
seeds: [0, 1, 2]
data:
  ucf101: --data UCF101
weights:
  imagenet: timm/resnet18.tv_in1k
start_from: imagenet
pretrain: --config simsiam
pretrain_on: ucf101
finetune_on: ucf101
retrieve_on: ucf101
rows:
  SimSiam:
  SimSiam + PredNext: {pretrain: --config prednext}
  Forced consistency 0.1: {pretrain: --config forced_consistency --model.auxiliary.beta 0.1}
  Forced consistency 0.5: {pretrain: --config forced_consistency --model.auxiliary.beta 0.5}
  Forced consistency 0.8: {pretrain: --config forced_consistency --model.auxiliary.beta 0.8}
