# Table 3 of the PredNext paper: fine-tuned accuracy of five objectives, with PredNext and without, and the baselines.
seeds: [0, 1, 2]
data:
  ucf101: --data UCF101
  hmdb51: --data HMDB51
  mini_kinetics: --data MiniKinetics
weights:
  imagenet: timm/resnet18.tv_in1k
pretrain_on: ucf101
finetune_on: [ucf101, hmdb51]
rows:
  Supervised: &supervised {pretrain_on: null, finetune_on: [ucf101, hmdb51, mini_kinetics]}
  Supervised, ImageNet: {<<: *supervised, start_from: imagenet}
  Supervised, ImageNet + MiniKinetics: {start_from: imagenet, pretrain_on: mini_kinetics, pretrain: --model Finetune}

  SimCLR: {pretrain: --config simclr}
  SimCLR + PredNext: {pretrain: --config simclr --config prednext}
  MoCo: {pretrain: --config moco}
  MoCo + PredNext: {pretrain: --config moco --config prednext}
  BYOL: {pretrain: --config byol}
  BYOL + PredNext: {pretrain: --config byol --config prednext}
  Barlow Twins: {pretrain: --config barlow_twins}
  Barlow Twins + PredNext: {pretrain: --config barlow_twins --config prednext}
  SimSiam: {pretrain: --config simsiam}
  SimSiam + PredNext: {pretrain: --config simsiam --config prednext}
  SimSiam, ImageNet: {start_from: imagenet, pretrain: --config simsiam}
  SimSiam + PredNext, ImageNet: {start_from: imagenet, pretrain: --config simsiam --config prednext}
  rho-SimSiam: {pretrain: --config rho_simsiam}
  CVRL: {pretrain: --config cvrl}

  SimCLR on MiniKinetics: &kinetics
    pretrain: --config simclr
    pretrain_on: mini_kinetics
    finetune_on: [ucf101, hmdb51, mini_kinetics]
  SimCLR + PredNext on MiniKinetics: {<<: *kinetics, pretrain: --config simclr --config prednext}
  MoCo on MiniKinetics: {<<: *kinetics, pretrain: --config moco}
  MoCo + PredNext on MiniKinetics: {<<: *kinetics, pretrain: --config moco --config prednext}
  BYOL on MiniKinetics: {<<: *kinetics, pretrain: --config byol}
  BYOL + PredNext on MiniKinetics: {<<: *kinetics, pretrain: --config byol --config prednext}
  Barlow Twins on MiniKinetics: {<<: *kinetics, pretrain: --config barlow_twins}
  Barlow Twins + PredNext on MiniKinetics: {<<: *kinetics, pretrain: --config barlow_twins --config prednext}
  SimSiam on MiniKinetics: {<<: *kinetics, pretrain: --config simsiam}
  SimSiam + PredNext on MiniKinetics: {<<: *kinetics, pretrain: --config simsiam --config prednext}
  SimSiam on MiniKinetics, ImageNet: {start_from: imagenet, pretrain_on: mini_kinetics, pretrain: --config simsiam}
  SimSiam + PredNext on MiniKinetics, ImageNet:
    {start_from: imagenet, pretrain_on: mini_kinetics, pretrain: --config simsiam --config prednext}
