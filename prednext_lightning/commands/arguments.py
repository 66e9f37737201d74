"""From a command line to a call: configs by name, options in any order, and errors in one line."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, get_origin, override

import docstring_parser
import yaml
from jsonargparse import ActionConfigFile, ArgumentParser, Namespace, set_loader
from jsonargparse.typing import Path_fr

from prednext_lightning.errors import InputError
from prednext_lightning.files import local_path
from prednext_lightning.formats.yaml_text import load_yaml, read_yaml

CONFIGS = Path(__file__).parent.parent / "configs"

# The parser explains each type of a union. These lines only frame the reasons, and the next ones rarely are the reason.
_FRAME = re.compile(r"Parser key|Does not validate|Subtypes|Errors:|Given value|Problem with given|Expected a path but")
_UNLIKELY = re.compile(r"NoneType|does not correspond to a subclass|Expected a <class 'list'>")

set_loader(__name__, load_yaml, (yaml.YAMLError,))


class Parser(ArgumentParser):
    """Reads YAML as studies do, and reports a wrong option as an `InputError` of one line."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["parser_mode"] = __name__
        super().__init__(*args, **kwargs)

    @override
    def parse_path(self, path: Any, *args: Any, **kwargs: Any) -> Namespace:
        if not isinstance(options := read_yaml(Path(path)), dict):
            raise InputError(f"{path} holds no options. A config is `name: value` lines, as --print_config shows them.")
        with Path_fr(path).relative_path_context():
            return self.parse_string(yaml.safe_dump(options, sort_keys=False), path, *args, **kwargs)

    @override
    def error(self, message: str, ex: Exception | None = None) -> Any:
        if not self.exit_on_error:  # The parser tries each type of a union in this way.
            super().error(message, ex)
        keys = list(dict.fromkeys(re.findall(r'Parser key "(.*?)"', message)))
        # A class that lacks an option is not the one that was meant, if another class has it.
        lines = (line.strip(" -") for line in message.splitlines())
        reasons = [line for line in lines if line and not _FRAME.match(line) and _refused_option(line) not in keys]
        reason = min(reasons or [message], key=lambda line: ("dot import" in line) + 2 * bool(_UNLIKELY.search(line)))
        if name := reason.partition("Expected a dot import path string: ")[2]:
            reason = f"{name} is unknown. Give the name of one of our classes, or your own class's import path."
        elif reason.endswith("is abstract"):
            reason = "its class is missing. Name one, as in --data UCF101."
        elif reason.startswith("Expected a <class 'str'>"):
            reason = "it must be text. In a config, put a name that looks like a number in quotes."
        elif "codec can't decode" in reason:
            reason = "its file is not UTF-8 text. Save it as UTF-8."
        raise InputError(f"--{'.'.join(keys)}: {reason}" if keys else reason) from ex

    def add_config_argument(self) -> None:
        """Offer `--config`."""
        self.add_argument("-c", "--config", action=_NamedConfig, help="A YAML file, or a shipped config's name.")

    def given(self, args: Sequence[str], start: Namespace) -> Namespace:
        """`start`, with what `args` set and no default."""
        with warnings.catch_warnings():
            # As in `--config cvrl --data HMDB51`, a class takes over the options of the one before it.
            warnings.filterwarnings("ignore", r"(?s).*(Changing class_path|only one JsonargparseDeprecationWarning)")
            options = [word for word in args if not word.startswith("--print_config")]
            return self.parse_args(options, start, defaults=False, _skip_validation=True)

    def preview(self, args: Sequence[str]) -> tuple[Namespace, bool]:
        """What `args` set as far as they can be read, and whether that is all. An option may precede its class."""
        with suppress(InputError):
            return self.given(args, Namespace()), True
        starts = [place for place, word in enumerate(args) if word.startswith("--") or word == "-c"]
        found = Namespace()
        for start, end in 2 * list(pairwise([*starts, len(args)])):
            with suppress(InputError):
                found = self.given(args[start:end], found)
        return found, False

    def complete(self, args: Sequence[str], given: Namespace) -> Namespace:
        """`given` with every default, once it has been checked, or printed if `args` ask for that."""
        return self.parse_args([word for word in args if word.startswith("--print_config")], given)


class _NamedConfig(ActionConfigFile):
    @override
    def __call__(self, parser: Any, cfg: Any, values: Any, option_string: Any = None) -> None:
        super().__call__(parser, cfg, str(config_path(values)), option_string)


def _refused_option(line: str) -> str | None:
    found = re.match(r"(?:Option '|unrecognized arguments: --)(\w+)", line)
    return found[1] if found else None


def classes_in(options: Any) -> Namespace:
    """The classes that a description or some options name, without their other arguments."""
    nested = options.items(branches=True, nested=False) if isinstance(options, Namespace) else options.items()
    named = {name: value for name, value in nested if isinstance(value, dict | Namespace) and "class_path" in value}
    inner = {name: classes_in(value.get("init_args") or {}) for name, value in named.items()}
    return Namespace(
        {name: Namespace(class_path=each["class_path"], init_args=inner[name]) for name, each in named.items()}
    )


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
    parser.add_config_argument()
    parameters = inspect.signature(function).parameters
    positional = {
        name: each.annotation
        for name, each in parameters.items()
        if each.default is each.empty and each.kind is not each.KEYWORD_ONLY and name != "data"
    }
    for name, kind in positional.items():
        many = get_origin(kind) in (list, Sequence)
        # The parser would read a word of type `str` or `Path` as YAML.
        parser.add_argument(name, type=lambda word: word, nargs="+" if many else None, help=helps.get(name))
    parser.add_function_arguments(function, as_group=False, sub_configs=True, skip=set(positional))
    args = _with_values(args, {f"--{name}" for name, each in parameters.items() if each.annotation is bool})
    named, is_all = parser.preview(args)
    given = named if is_all else parser.given(args, classes_in(named))
    with building():
        options = parser.instantiate(parser.complete(args, given))
    paths = {name: Path(options[name]) for name, kind in positional.items() if kind is Path}
    if options.get("out") is not None:
        paths["out"] = local_path(options["out"])
    return function(**{name: options[name] for name in parameters} | paths)


def _with_values(args: Sequence[str], switches: set[str]) -> list[str]:
    """A switch that stands alone is true."""
    words = []
    for word, following in pairwise([*args, ""]):
        has_value = following.lower() in ("true", "false", "yes", "no", "on", "off", "0", "1")
        words += [word, "true"] if word in switches and not has_value else [word]
    return words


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
