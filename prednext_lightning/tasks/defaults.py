"""A model's description, completed as its constructors and its data would complete it, before anything is built."""

from prednext_lightning import specs
from prednext_lightning.backbones.base import Backbone
from prednext_lightning.backbones.cifar import CIFAR10Net
from prednext_lightning.backbones.resnet import ResNet
from prednext_lightning.data.request import Recipe
from prednext_lightning.neurons.template import neuron_arguments
from prednext_lightning.tasks.model import Model


def completed(spec: specs.Spec, recipe: Recipe) -> specs.Spec:
    """`spec`, with the defaults that follow from another class. Those that remain are the signatures' own."""
    cls, arguments = specs.module_class(spec), dict(spec.get("init_args", {}))
    if issubclass(cls, Model) and specs.is_spec(backbone := arguments.get("backbone")):
        arguments["backbone"] = completed(backbone, recipe)
    if issubclass(cls, ResNet) and specs.takes(cls, "stem"):
        arguments["stem"] = specs.resolved(arguments, data=vars(recipe))["stem"]
    if issubclass(cls, ResNet | CIFAR10Net) and "in_channels" in specs.signature_defaults(cls):
        arguments["in_channels"] = arguments.get("in_channels") or recipe.channels
    if issubclass(cls, Model | Backbone) and specs.is_spec(neuron := arguments.get("neuron")):
        settings = neuron_arguments(specs.module_class(neuron), neuron.get("init_args", {}), cls.neuron_defaults)
        # SpikingJelly's nodes have a default surrogate, whose alpha the parser would hand to any other.
        if specs.is_spec(surrogate := settings.get("surrogate_function")):
            own = {
                name: each
                for name, each in specs.signature_defaults(specs.module_class(surrogate)).items()
                if name == "alpha"
            }
            settings["surrogate_function"] = surrogate | {"init_args": own | surrogate.get("init_args", {})}
        arguments["neuron"] = neuron | {"init_args": settings}
    return spec | {"init_args": arguments}
