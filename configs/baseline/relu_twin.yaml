# The same network with ReLU for each neuron. Put it after the model and its backbone.
model:
  init_args:
    backbone:
      init_args:
        neuron: torch.nn.ReLU
