"""ReLU weights to spikes."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

from prednext_lightning import Finetune, FromDataset, ImageFolder, MoCo, Retrieval, load_backbone
from prednext_lightning.backbones import ConvertedResNet, SEWResNet, SpikingResNet, TwoStream
from prednext_lightning.backbones.conversion import calibrate, convert_as_before
from prednext_lightning.data.request import Sample
from prednext_lightning.errors import InputError
from prednext_lightning.formats.activation import odds_of_relu
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.neurons import IF, LIF, RoundingIF, named_neurons
from tests import toy
from tests.images import write_images
from tests.relu import relu_weights, scenes


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    torch.save(relu_weights(), path := tmp_path_factory.mktemp("relu") / "resnet.pth")
    return path


def unconverted(path, **options):
    read_backbone(path).load_into(network := ConvertedResNet(width=4, **options))
    return network


@pytest.mark.parametrize("depth", [18, 34, 50])
def test_with_relu_it_is_torchvisions_network(depth, tmp_path):
    torch.manual_seed(0)
    theirs = torchvision.models.get_model(f"resnet{depth}")
    theirs.fc, theirs.bn1.weight.data[::2] = nn.Identity(), -1
    theirs.conv1.weight.data[..., [0, 1, 2, 4, 5, 6]] = 0  # Padding differs by the frames' means.
    theirs.conv1.weight.data[..., [0, 1, 2, 4, 5, 6], :] = 0
    frames = torch.rand(4, 3, 64, 64)
    normalised = torchvision.transforms.functional.normalize(frames, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    for layer in theirs.modules():
        layer.momentum = 1.0
    theirs(normalised)
    torch.save(theirs.state_dict(), tmp_path / "resnet.pth")
    ours = ConvertedResNet(depth, neuron=nn.ReLU())
    saved = read_backbone(tmp_path / "resnet.pth")
    saved.load_into(ours)
    expected = theirs.eval()(normalised)
    torch.testing.assert_close(
        ours((frames[None] - 0.45) / 0.225)[0], expected, atol=1e-3 * expected.max().item(), rtol=0
    )


@pytest.mark.parametrize("depth", [18, 50])
def test_more_levels_come_closer_to_the_source_and_the_reported_cosine_holds_on_new_clips(depth, tmp_path):
    torch.save(relu_weights(depth), path := tmp_path / "resnet.pth")
    new, found = scenes(seed=2), []
    expected = load_backbone(path, neuron=nn.ReLU())(new).mean(0)
    for levels in 1, 4, 15:
        read_backbone(path).load_into(network := ConvertedResNet(depth, 4, RoundingIF(levels)))
        reported = calibrate(network, scenes(32, seed=1)).cosine
        centre = expected.mean(0)
        found.append(F.cosine_similarity(network(new).mean(0) - centre, expected - centre).mean().item())
        assert reported == pytest.approx(found[-1], abs=0.2)
    assert found == sorted(found) and found[-1] > 0.75


def test_every_layer_sends_whole_spikes_and_a_threshold_only_changes_the_units(path):
    clips, sent = scenes(), []
    network, other = (load_backbone(path, clips, neuron=RoundingIF(3, v_threshold=each)) for each in (1, 0.5))
    torch.testing.assert_close(network(clips), other(clips))
    for neuron in named_neurons(network).values():
        neuron.register_forward_hook(lambda _, inputs, spikes: sent.append(spikes.unique().tolist()))
    network(clips)
    assert sent == [[0, 1, 2, 3]] * 17


def test_a_calibration_repeats_from_its_table_and_training_leaves_the_statistics(path):
    first, second = unconverted(path), unconverted(path)
    convert_as_before(second, calibrate(first, scenes()).table)
    first.train()(scenes()).sum().backward()
    toy.assert_same_state(first.state_dict(), second.state_dict())
    assert all(each.grad.any() for each in first.parameters())


def test_one_clip_is_enough(path):
    assert calibrate(unconverted(path), scenes(1)).cosine > 0.9


@pytest.mark.parametrize("neuron", [LIF(), IF(), IF(v_threshold=1.0), LIF(v_threshold=1.0)])
@pytest.mark.parametrize("kind", [SEWResNet, SpikingResNet])
def test_stored_statistics_tell_spikes_from_relu(kind, neuron):
    torch.manual_seed(0)
    network = kind(width=8, neuron=neuron)
    for name, each in network.named_parameters():
        if ".bn" in name:
            each.data += 0.3 * torch.randn_like(each)
    for layer in network.modules():
        layer.momentum = 1.0
    network(scenes())
    assert odds_of_relu(network.state_dict()) < 1


def test_no_route_runs_relu_weights_unconverted(path):
    with pytest.raises(InputError, match="Give some of your own `clips`"):
        load_backbone(path)
    with pytest.raises(InputError, match="needs clips to be converted on"):
        Retrieval(pretrained=path).features(scenes())
    with pytest.raises(InputError, match="mean nothing to a SpikingResNet's neurons"):
        Finetune(SpikingResNet(width=4), path)
    with pytest.raises(InputError, match="converts to RoundingIF, not to LIF"):
        ConvertedResNet(neuron=LIF())
    assert Retrieval(SpikingResNet(width=4, neuron=nn.ReLU()), path).features(scenes()).any()


def test_a_target_network_and_both_streams_are_converted_too(path):
    model = toy.objective(MoCo, backbone=TwoStream(width=4, every=2), pretrained=path)
    model.calibrate(lambda count: Sample(scenes(), torch.tensor([[5, 3]])))
    toy.assert_same_state(model.target[0].state_dict(), model.backbone.state_dict())
    assert all((stream.worth != 1).all() for stream in model.backbone.children())
    assert model.provenance.trained_on.tolist() == [3, 5]


def test_imagenets_weights_convert_closely_on_real_clips(real_data):
    from prednext_lightning.data.sets.every_file import EveryVideo

    model, data = Retrieval(pretrained="timm/resnet18.tv_in1k"), EveryVideo(real_data / "ucf101-sample", 4, 4, 64)
    data.setup("predict")
    model.calibrate(data.sample)
    assert model.calibration.cosine > 0.7
    assert odds_of_relu(read_backbone("timm/resnet18.tv_in1k").weights) > 2


@pytest.mark.parametrize("medium", ["images", "dataset"])
def test_any_of_our_data_modules_supplies_the_clips(path, medium, tmp_path):
    if medium == "images":
        data = ImageFolder(write_images(tmp_path / "images"), frames=2, size=16, batch_size=4, num_workers=0)
    else:
        data = FromDataset([(clip, number % 2) for number, clip in enumerate(scenes().unbind(1))], num_workers=0)
    toy.trainer(tmp_path, max_steps=1).fit(model := Finetune(pretrained=path), data)
    assert model.provenance.history[0]["converted"]["cosine"] > 0.3


def test_weights_are_refused_by_a_neuron_that_they_were_not_made_for(path, tmp_path):
    def saved(name, backbone, **options):
        toy.trainer(tmp_path / name, max_steps=1).fit(Finetune(backbone, **options), toy.ToyData())
        return tmp_path / name / "checkpoints/last.ckpt"

    converted = load_backbone(path, scenes())
    with pytest.raises(InputError, match="are for 4 levels, not for 1 levels"):
        load_backbone(saved("four", converted), neuron=RoundingIF(1))
    for kind, neuron in (ConvertedResNet, RoundingIF()), (SEWResNet, LIF()):
        with pytest.raises(InputError, match="trained with ReLU"):
            load_backbone(saved(kind.__name__, kind(width=2, neuron=nn.ReLU())), neuron=neuron)
    torch.save(converted.state_dict(), tmp_path / "bare.pth")
    with pytest.raises(InputError, match="bare state dict"):
        load_backbone(tmp_path / "bare.pth", scenes())


def test_a_small_motion_stream_keeps_its_own_weights(path):
    small = SEWResNet(width=1, input="difference")
    before = small.conv1.weight.clone()
    model = Finetune(TwoStream(width=4, motion=small), path)
    model.calibrate(lambda count: Sample(scenes(), torch.tensor([1])))
    assert torch.equal(small.conv1.weight, before) and (model.backbone.appearance.worth != 1).all()
