# SimSiam on two clips from independent times (ρ = 2; Feichtenhofer et al., 2021). Name the data set after it.
model:
  class_path: prednext_lightning.SimSiam
data:
  class_path: prednext_lightning.UCF101
  init_args:
    augmentation:
      independent_starts: true
