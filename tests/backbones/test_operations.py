import torch
import torch.nn.functional as F
from torch import nn

from prednext_lightning.backbones import SEWResNet, count_operations
from tests.neurons.support import assert_same, randn


def test_a_sum_of_two_spikes_is_two_accumulates_for_each_synapse():
    conv, x = nn.Conv2d(1, 5, 3, padding=1), torch.zeros(1, 1, 4, 4)
    x[0, 0, 1, 1] = 2  # 9 synapses to each of 5 channels
    x[0, 0, 0, 3] = 1  # in the corner, 4
    assert count_operations(conv, x) == {"": (2 * 9 * 5 + 4 * 5, 0)}
    assert count_operations(conv, x + 0.5) == {"": (0, 16 * 9 * 5)}
    with torch.inference_mode():
        assert count_operations(conv, x)[""].accumulates == 110
    assert count_operations(nn.Linear(3, 7), torch.tensor([[[2.0, 0, 1]]])) == {"": (3 * 7, 0)}


def test_a_sew_resnet_multiplies_only_in_its_stem_and_is_left_as_it_was():
    torch.manual_seed(0)
    network, clips, inputs = SEWResNet(width=4).double(), 5 * randn(4, 2, 3, 32, 32), []
    network.bn1.eval()
    state, modes = {k: v.clone() for k, v in network.state_dict().items()}, [m.training for m in network.modules()]
    with network.layer1[1].conv1.register_forward_pre_hook(lambda _, x: inputs.extend(x)):
        counts = count_operations(network, clips)
    assert inputs[0].max() == 2
    assert counts["layer1.1.conv1"] == (F.conv2d(inputs[0], torch.ones(4, 4, 3, 3).double(), padding=1).sum(), 0)
    assert counts[""].multiply_accumulates == counts["conv1"].multiply_accumulates == 8 * 16 * 16 * 4 * 3 * 49
    assert [m.training for m in network.modules()] == modes
    assert_same(dict(network.state_dict()), state, 0)
