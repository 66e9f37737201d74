# The kNN monitor every 5 epochs in place of every 10.
trainer:
  callbacks+:
    - class_path: prednext_lightning.callbacks.KNN
      init_args:
        every_n_epochs: 5
