"""Two ranks under DDP against one process with the joined batch."""

import copy
from collections import Counter
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from lightning.pytorch import LightningModule
from spikingjelly.activation_based.neuron import ParametricLIFNode
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from prednext_lightning.backbones import SEWResNet, SpikingJellyBackbone, SpikingResNet
from prednext_lightning.callbacks.firing import FiringRates
from prednext_lightning.neurons import LIF, PLIF, BatchNorm
from tests.neurons.support import Layers, Leaky, assert_same, kernels, randn

MODELS = "spikingjelly.activation_based.model"


class Head(nn.Sequential):
    def forward(self, clips):
        return super().forward(clips.transpose(0, 1).flatten(1)[:, :6]).unsqueeze(0)


def networks():
    torch.manual_seed(0)
    transformer = {"embed_dims": 16, "depths": 1, "num_heads": 2}
    return {
        "fused": SEWResNet(width=2, neuron=PLIF(self_prediction=True)),
        "recompute": SpikingResNet(width=2, recompute=True),
        "reference": SEWResNet(width=2),
        "converted": nn.SyncBatchNorm.convert_sync_batchnorm(SEWResNet(width=2)),
        "own neuron": SEWResNet(width=2, neuron=Leaky()),
        "node": SpikingResNet(width=2, neuron=ParametricLIFNode(v_threshold=0.5)),
        "spikformer": SpikingJellyBackbone(f"{MODELS}.spikformer.Spikformer", transformer),
        "folded": SpikingJellyBackbone(
            f"{MODELS}.parametric_lif_net.CIFAR10Net", {"channels": 2}, features="conv_fc.5"
        ),
        "head": Head(nn.Linear(6, 5), BatchNorm(5), nn.ReLU(inplace=True), BatchNorm(5, affine=False)),
    }


def clips():
    return randn(2, 4, 3, 24, 24) + torch.arange(4).view(4, 1, 1, 1)


def step(name, network, share):
    """Two forward passes and one backward pass, on the clips of `share`. Twice, since DDP objects one step late."""
    with kernels("reference" if name == "reference" else "fused"):
        for _ in range(2):
            network.zero_grad()
            first, second = network(clips()[:, share]), network(-clips()[:, share])
            ((first + second).square() * randn(first.shape[-1])).mean().backward()
    network = getattr(network, "module", network)
    return {key: each.grad for key, each in network.named_parameters()} | dict(network.named_buffers())


def collectives(network):
    counts = Counter()
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as all_reduce:
        out = network(clips())
        counts["forward"] = all_reduce.call_count
        out.sum().backward()
        counts["backward"] = all_reduce.call_count - counts.total()
        network.eval()(clips()).sum().backward()
        counts["eval"] = all_reduce.call_count - counts.total()
    return dict(counts)


def untracked(path, share):
    layers = Layers().double()
    for norm in layers.norms:
        norm.track_running_stats = False
    with kernels(path), torch.no_grad():
        return layers(clips()[:, share, :2]), dict(layers.named_buffers())


def far_from_zero(share):
    norm = BatchNorm(3, momentum=1.0)
    norm((randn(50, 3) + 1e4).float()[share])
    return norm.running_var


def firing_rate(rank):
    module, callback, trainer = LightningModule(), FiringRates(), mock.Mock(global_step=0, loggers=[])
    module.backbone, module.log_dict = nn.Sequential(LIF()), mock.Mock()
    callback.on_train_batch_start(trainer, module, None, 0)
    module.backbone(torch.full((2, 1 + 2 * rank), 9.0 * rank))
    callback.on_train_batch_end(trainer, module, None, None, 0)
    return module.log_dict.call_args.args[0]["firing_rate/0"]


def work(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    half, results = slice(2 * rank, 2 * rank + 2), {}
    for name, network in networks().items():
        with kernels("reference" if name == "reference" else "fused"):
            results[name, "collectives"] = collectives(copy.deepcopy(network).double())
        # DDP refuses torch's SyncBatchNorm on the CPU, so that network's gradients are averaged by the test.
        results[name] = step(
            name, network.double() if name == "converted" else DistributedDataParallel(network.double()), half
        )
    results["untracked"] = [untracked(path, half) for path in ("fused", "reference")]
    results["uneven"] = far_from_zero(slice(1, None) if rank else slice(1))
    results["firing"] = firing_rate(rank)
    torch.save(results, folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torch.multiprocessing.spawn(work, (folder,), nprocs=2)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("name", list(networks()))
def test_two_ranks_equal_one_with_the_joined_batch(ranks, name):
    network = networks()[name].double()
    expected = step(name, network, slice(None))
    assert all(each.any() for each in expected.values() if each.ndim == 4)
    if name == "converted":
        first, second = (rank[name] for rank in ranks)
        assert_same({key: ((first[key] + second[key]) / 2).to(first[key].dtype) for key in first}, expected)
    else:
        for rank in ranks:
            assert_same(rank[name], expected)
    norms = sum(isinstance(each, BatchNorm | nn.SyncBatchNorm) for each in network.modules())
    assert ranks[0][name, "collectives"] == {"forward": norms, "backward": norms, "eval": 0}


def test_an_untracked_forward_pass_is_synchronised_and_leaves_the_buffers(ranks):
    expected, _ = untracked("reference", slice(None))
    for out, buffers in ranks[1]["untracked"]:
        assert torch.equal(out, expected[:, 2:])
        assert_same(buffers, dict(Layers().double().named_buffers()), 0)


def test_uneven_shards_with_a_large_mean(ranks):
    assert_same(ranks[0]["uneven"].double(), (randn(50, 3) + 1e4).float().double().var(0), 1e-4)


def test_firing_rates_count_all_ranks(ranks):
    assert [rank["firing"] for rank in ranks] == [0.75, 0.75]
