# Table 4 and figure 5 of the self-prediction paper: TD3 in four MuJoCo tasks, a million steps each.
seeds: [0, 1, 2, 3, 4]
data:
  ant: --model.env Ant-v4
  halfcheetah: --model.env HalfCheetah-v4
  hopper: --model.env Hopper-v4
  walker2d: --model.env Walker2d-v4
control_on: [ant, halfcheetah, hopper, walker2d]
rows:
  ANN: {control: --model.framework ann}
  Vanilla PLIF: {control: --model.framework vanilla --model.neuron PLIF}
  Vanilla S-PLIF: {control: --model.framework vanilla --model.neuron PLIF --model.neuron.self_prediction true}
  Proxy PLIF: {control: --model.framework proxy --model.neuron PLIF}
  Proxy S-PLIF: {control: --model.framework proxy --model.neuron PLIF --model.neuron.self_prediction true}
