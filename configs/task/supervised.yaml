# The supervised baseline: fine-tuning's recipe from random weights.
# Add --model.pretrained timm/resnet18.tv_in1k to start from ImageNet's.
model:
  class_path: prednext_lightning.Finetune
