# Adds the paper's control, consistency enforced with no prediction, to the objective of an earlier --config.
model:
  init_args:
    auxiliary:
      class_path: prednext_lightning.ForcedConsistency
      init_args:
        beta: 0.5
