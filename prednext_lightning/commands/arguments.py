"""From a command line to a call: configs by name, and a first look at options before the real parser has them."""

import argparse
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args, get_origin

import docstring_parser
from jsonargparse import ArgumentParser

from prednext_lightning.errors import InputError
from prednext_lightning.formats.yaml_text import parse_yaml

CONFIGS = Path(__file__).parent.parent / "configs"
_CONFIG_FLAGS = ("-c", "--config")
_CLASSES = ("model", "model.backbone", "model.backbone.neuron", "model.neuron", "data")


class Parser(ArgumentParser):
    """Reports a wrong option as an `InputError`, without pages of usage."""

    def error(self, message: str, ex: Exception | None = None) -> Any:
        if not self.exit_on_error:  # The parser tries each type of a union in this way.
            super().error(message, ex)
        raise InputError(message) from ex


@contextmanager
def building() -> Iterator[None]:
    """Within it, a constructor's complaint about its arguments becomes an `InputError`, less the parser's wrapping."""
    try:
        yield
    except ValueError as error:
        cause: BaseException = error
        while not isinstance(cause, InputError) and cause.__cause__ is not None:
            cause = cause.__cause__
        raise InputError(str(cause)) from error


def call(function: Callable[..., Any], args: Sequence[str]) -> Any:
    """Call a command's function with the options that its signature offers.

    A parameter with no default is positional, unless it is keyword-only or a data module.
    """
    docstring = docstring_parser.parse(function.__doc__ or "")
    helps = {each.arg_name: (each.description or "").replace("%", "%%") for each in docstring.params}
    parser = Parser(prog=f"prednext {function.__name__}", description=docstring.short_description)
    parser.add_argument(*_CONFIG_FLAGS, action="config", help="A YAML file of options, or a shipped config's name.")
    parameters = inspect.signature(function).parameters
    positional = {
        name: each.annotation
        for name, each in parameters.items()
        if each.default is each.empty and each.kind is not each.KEYWORD_ONLY and name != "data"
    }
    for name, kind in positional.items():
        many = get_origin(kind) in (list, Sequence)
        is_path = Path in (kind, *get_args(kind)) and str not in get_args(kind)
        parser.add_argument(name, type=_path if is_path else _text, nargs="+" if many else None, help=helps.get(name))
    parser.add_function_arguments(function, as_group=False, sub_configs=True, skip=set(positional))
    args = with_config_paths(args)
    classes = glance(args, ["data"]) if "data" in parameters else {}
    words: list[str] = []
    for word in args:
        words += [*classes_before(word, words, classes), word]
    with building():
        options = parser.instantiate(parser.parse_args(words))
    return function(**{name: options[name] for name in parameters})


# As functions, since the parser would read a word of type `str` or `Path` as YAML.
def _text(word: str) -> str:
    return word


def _path(word: str) -> Path:
    return Path(word)


def config_path(name: str) -> Path:
    """A file that exists, or else the shipped config of that name: `simclr`, or `objective/simclr.yaml`."""
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    shipped = {path.relative_to(CONFIGS).with_suffix(""): path for path in sorted(CONFIGS.glob("*/*.yaml"))}
    wanted = name.lower().removeprefix("configs/").removesuffix(".yaml")
    for short, path in shipped.items():
        if wanted in (short.name, short.as_posix()):
            return path
    names = ", ".join(short.name for short in shipped)
    raise InputError(f"--config {name} is neither a file nor a shipped config. Those are: {names}.")


def with_config_paths(args: Sequence[str]) -> list[str]:
    """The arguments, with each config's name replaced by its path."""
    words = [part for word in args for part in (word.split("=", 1) if word.startswith("--config=") else [word])]
    before = [None, *words]
    return [
        str(config_path(word)) if flag in _CONFIG_FLAGS else word for flag, word in zip(before, words, strict=False)
    ]


def glance(args: Sequence[str], keys: Sequence[str]) -> dict[str, Any]:
    """The last value that the arguments and their config files give each of `keys`, such as "model.pretrained".

    For a key that names a class, such as "model", that is its class path.
    """
    found: dict[str, Any] = {}

    class Note(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
            if option_string in _CONFIG_FLAGS:
                found.update(_settings_in(Path(value)))
            elif self.dest in _CLASSES and value.startswith("{"):
                found.update(_flatten(parse_yaml(value.encode(), option_string), self.dest))
            elif self.dest in _CLASSES and Path(value).is_file():
                found.update(_settings_in(Path(value), self.dest))
            else:
                found[self.dest] = None if value == "null" else value

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, prog="prednext")
    parser.add_argument(*_CONFIG_FLAGS, action=Note)
    for key in {*keys, *_CLASSES}:
        parser.add_argument(f"--{key}", dest=key, action=Note)
    words = (word.partition("=") for word in args)
    parser.parse_known_args([(_short(flag) if flag[:2] == "--" else flag) + "".join(rest) for flag, *rest in words])
    return {key: found.get(key) for key in keys}


def classes_before(word: str, earlier: Sequence[str], classes: dict[str, str | None]) -> list[str]:
    """The classes that `word` needs and `earlier` lacks. The parser takes --data.root only after --data."""
    flag, named = _short(word.partition("=")[0]), []
    for key, name in classes.items():
        is_inside = flag.startswith(f"--{key}.") and flag != f"--{key}.help"
        if is_inside and not glance(earlier, [key])[key]:
            if name is None and not flag.endswith(".help"):
                raise InputError(f"--{key} is missing. It names the class that {flag} belongs to.")
            named += [f"--{key}", name] if name else []
    return named


def _short(name: str) -> str:
    """An option's name without the parts that may be left out."""
    return ".".join(part for part in name.split(".") if part not in ("", "init_args", "class_path"))


def _settings_in(path: Path, name: str = "") -> Iterator[tuple[str, Any]]:
    options = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(options, dict):
        raise InputError(f"{path} holds no options. A config is `name: value` lines, as --print_config shows them.")
    return _flatten(options, name, path.parent)


def _flatten(options: dict[str, Any], name: str, folder: Path = Path()) -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        inner = _short(f"{name}.{key}")
        if isinstance(value, dict):
            yield from _flatten(value, inner, folder)
        elif inner != name and inner in _CLASSES and isinstance(value, str) and (folder / value).is_file():
            yield from _settings_in(folder / value, inner)
        else:
            yield inner, value
