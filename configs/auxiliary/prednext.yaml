# Adds PredNext to the objective of an earlier --config.
model:
  init_args:
    auxiliary:
      class_path: prednext_lightning.PredNext
      init_args:
        alpha: 0.5
        steps_ahead: 1
        hidden_dim: 512
