"""What a study's file and its overlays say."""

import fnmatch
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prednext_lightning.errors import InputError
from prednext_lightning.formats.yaml_text import read_yaml

FORMAT_VERSION = 1

type Option = tuple[str, str]  # a flag and its value

_OPTION_KEYS = ("options", "network", "pretrain", "finetune", "test", "retrieve", "control")
_CHAIN_KEYS = ("start_from", "pretrain_on", "finetune_on", "retrieve_on", "control_on")
_OVERLAY_KEYS = ("format_version", "seeds", "folds", "data", "weights", *_OPTION_KEYS)
_SET_BY_THE_STUDY = ("--seed_everything", "--trainer.default_root_dir", "--ckpt_path")


@dataclass
class Layer:
    """The options that one source adds: a study's top level, an overlay or a row."""

    options: dict[str, list[Option]] = field(default_factory=dict)  # by the key that they stand under
    data: dict[str, list[Option]] = field(default_factory=dict)  # by data set
    weights: dict[str, str] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=list)
    folds: int | None = None


@dataclass
class Row:
    """One variant: where its weights start, and the data sets of each stage."""

    name: str
    layer: Layer
    start_from: str | None
    pretrain_on: str | None
    finetune_on: list[str]
    retrieve_on: list[str]
    control_on: list[str]


@dataclass
class Study:
    """A study's rows, with the options that they share."""

    shared: Layer
    overlays: list[Layer]
    rows: list[Row]

    @classmethod
    def read(cls, path: Path, overlays: Sequence[Layer] = ()) -> Study:
        """Read and check a study's file."""
        top = _read(path, (*_OVERLAY_KEYS, *_CHAIN_KEYS, "rows"))
        shared = parse_layer(top, str(path))
        named = _mapping(top.get("rows"), f"{path}: rows")
        rows = [_parse_row(name, entry, top, shared.data, f"{path}, row {name!r}") for name, entry in named.items()]
        if not rows:
            raise InputError(f"{path} has no rows. An overlay goes after its study: prednext study STUDY OVERLAY")
        names = [slug(row.name) for row in rows]
        if alike := [row.name for row, name in zip(rows, names, strict=True) if not name or names.count(name) > 1]:
            raise InputError(f"{path}: each row's name needs letters or digits of its own. Rename {alike}.")
        for overlay in overlays:
            require_known(overlay.data, shared.data, "data set")
            require_known(overlay.weights, shared.weights, "weights")
        return cls(shared, list(overlays), rows)

    @property
    def seeds(self) -> list[int]:
        """Those of the last file that gives any."""
        return next((layer.seeds for layer in reversed([self.shared, *self.overlays]) if layer.seeds), [0])

    @property
    def folds(self) -> list[int | None]:
        """Each fold of the cross-validation, or one None."""
        count = next((layer.folds for layer in reversed([self.shared, *self.overlays]) if layer.folds), None)
        return [None] if count is None else list(range(count))

    def weights(self, name: str) -> str:
        """The file or hub name that `name` stands for. A name that is not listed is one itself."""
        layers = reversed([self.shared, *self.overlays])
        return next((layer.weights[name] for layer in layers if name in layer.weights), name)

    def pick(self, patterns: Sequence[str]) -> list[Row]:
        """The rows whose names match, whatever their case and punctuation. `*` matches anything."""
        picked: set[str] = set()
        for pattern in patterns:
            wanted = "*".join(slug(part) for part in pattern.split("*"))
            found = {row.name for row in self.rows if fnmatch.fnmatchcase(slug(row.name), wanted)}
            if not found:
                names = ", ".join(slug(row.name) for row in self.rows)
                raise InputError(f"No row is named {pattern!r}. The rows are: {names}.")
            picked |= found
        return [row for row in self.rows if row.name in picked or not patterns]

    def words(self, row: Row, data: str, keys: Sequence[str]) -> list[str]:
        """The options under `keys`, for one row on one data set, in an order in which the right ones win.

        Configs come first, with the overlays' last. Then come the spelled-out options, with the row's last: what a
        row varies must survive an overlay. An option that picks a class goes before that class's own options.
        """

        def given(*layers: Layer) -> list[Option]:
            lists = ([layer.data.get(data, []), *(layer.options[key] for key in keys)] for layer in layers)
            return [option for each in lists for options in each for option in options]

        def depth(option: Option) -> int:
            return option[0].replace(".init_args", "").count(".")

        # The data set is named after the objective, whose config may have to name one to set its augmentation.
        own = sorted(given(self.shared, row.layer), key=lambda option: option[0] == "--data")
        configs = [option for option in own + given(*self.overlays) if not depth(option)]
        spelled_out = sorted(filter(depth, given(self.shared, *self.overlays, row.layer)), key=depth)
        return [word for option in configs + spelled_out for word in option]


def read_overlay(path: Path) -> Layer:
    """Read and check a file that changes a study's options, but not its rows."""
    return parse_layer(_read(path, _OVERLAY_KEYS), str(path))


def parse_layer(entry: dict[str, Any], where: str) -> Layer:
    """The options in a file's top level or in one of its rows."""
    seeds = [int(seed) if str(seed).isdecimal() else seed for seed in _listed(entry.get("seeds"))]
    if not all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds):
        raise InputError(f"{where}: seeds must be whole numbers from 0, as in [0, 1, 2], not {seeds}.")
    if (folds := entry.get("folds")) is not None and not (str(folds).isdecimal() and 2 <= int(folds) <= 1000):
        raise InputError(f"{where}: folds must be a whole number from 2 to 1000, not {folds!r}.")
    data = _mapping(entry.get("data"), f"{where}: data")
    return Layer(
        options={key: _parse_options(entry.get(key), f"{where}: {key}") for key in _OPTION_KEYS},
        data={name: _parse_options(text, f"{where}: data.{name}") for name, text in data.items()},
        weights={name: str(source) for name, source in _mapping(entry.get("weights"), f"{where}: weights").items()},
        seeds=list(dict.fromkeys(seeds)),
        folds=None if folds is None else int(folds),
    )


def require_known(names: Collection[str], known: Collection[str], kind: str) -> None:
    """Refuse a name that the study does not define."""
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The study defines no {kind} {unknown[0]!r}. It has: {', '.join(known) or 'none'}.")


def slug(name: str) -> str:
    """A name as it is typed and as it appears in folders: `SimCLR + PredNext` is `simclr_prednext`."""
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def _parse_row(name: str, entry: Any, top: dict[str, Any], data: Collection[str], where: str) -> Row:
    own = _mapping(entry, where, (*_CHAIN_KEYS, *_OPTION_KEYS))
    start, *sets = ([str(each) for each in _listed((top | own).get(key))] for key in _CHAIN_KEYS)
    pretrain, finetune, retrieve, control = sets
    require_known([each for names in sets for each in names], data, "data set")
    if len(start) > 1 or len(pretrain) > 1:
        raise InputError(f"{where}: start_from and pretrain_on take one name each. Give the others rows of their own.")
    if not any(sets):
        raise InputError(f"{where} has nothing to run. Give it pretrain_on, finetune_on, retrieve_on or control_on.")
    if control and (start or pretrain):
        raise InputError(f"{where}: a policy starts from scratch, so control_on takes no start_from or pretrain_on.")
    for key, names in zip(_CHAIN_KEYS[1:], sets, strict=True):
        if own.get(stage := key.removesuffix("_on")) and not names:
            raise InputError(f"{where} has {stage} options, but no {key} to name their data set.")
    first, pretraining = min(start, default=None), min(pretrain, default=None)
    return Row(name, parse_layer(own, where), first, pretraining, finetune, retrieve, control)


def _parse_options(text: Any, where: str) -> list[Option]:
    advice = f"{where} must be options as you would type them, each with one value: --config simclr --model.lr 0.01"
    if not isinstance(text, str | None):
        raise InputError(advice)
    lexer = shlex.shlex(text or "", posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.whitespace += "\N{NO-BREAK SPACE}"  # as in pasted text
    try:
        typed = list(lexer)
    except ValueError as error:
        raise InputError(f"{advice} ({error})") from None
    words = [part for word in typed for part in (word.split("=", 1) if word.startswith("--") else [word])]
    flags, values = words[::2], words[1::2]
    if len(flags) != len(values) or not all(flag.startswith("-") for flag in flags):
        raise InputError(advice)
    if taken := [flag for flag in flags if flag in _SET_BY_THE_STUDY]:
        raise InputError(f"{where}: the study sets {taken[0]} itself. Use seeds, --out or start_from.")
    return list(zip(flags, values, strict=True))


def _read(path: Path, keys: Sequence[str]) -> dict[str, Any]:
    top = _mapping(read_yaml(path), str(path), keys)
    if top.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {top['format_version']}; this release reads {FORMAT_VERSION}.")
    return top


def _mapping(value: Any, where: str, keys: Sequence[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{where} must hold `name: value` entries, not {value!r}.")
    entries = {str(key): item for key, item in (value or {}).items()}
    if keys and (unknown := [key for key in entries if key not in keys]):
        raise InputError(f"{where} has the unknown key {unknown[0]!r}. It may have: {', '.join(keys)}.")
    return entries


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
