# The demo's fine-tuning.
model:
  class_path: prednext_lightning.Finetune
  init_args:
    lr: 0.002
trainer:
  max_epochs: 4
  log_every_n_steps: 4
  callbacks+:
    - class_path: prednext_lightning.callbacks.FiringRates
      init_args:
        every_n_steps: 12
