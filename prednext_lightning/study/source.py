"""The source that a user's own class depends on, so that an edit to it makes a study run again."""

import ast
import inspect
import pkgutil
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

_LIBRARIES = ("prednext_lightning", "lightning", "spikingjelly", "torch")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_WHOLE_MODULE = "*"


def own_source(class_path: str) -> dict[str, str]:
    """The code of a user's class, and of the user's bases, functions and constants that it names, by dotted name.

    Comments, layout and the rest of the file are left out, so a second class in it reruns nothing of the first.
    """
    cls = pkgutil.resolve_name(class_path)
    package = cls.__module__.partition(".")[0]
    if package in _LIBRARIES:
        return {}
    found: dict[str, str] = {}
    pending = [(cls.__module__, cls.__qualname__.partition(".")[0])]
    while pending:
        home, name = pending.pop()
        module = sys.modules.get(home)
        if module is None or f"{home}.{name}" in found or not _is_own(module, package):
            continue
        statements = [each for each in _statements(module) if name == _WHOLE_MODULE or _binds(each, name)]
        value = vars(module).get(name)
        code = "\n".join(map(ast.unparse, statements))
        # A constant that was imported has no statement here.
        found[f"{home}.{name}"] = code or (repr(value) if isinstance(value, int | float | str) else "")
        pending += [(home, node.id) for each in statements for node in ast.walk(each) if isinstance(node, ast.Name)]
        if inspect.ismodule(value):
            inside = (other for other in sys.modules if f"{other}.".startswith(f"{value.__name__}."))
            pending += [(other, _WHOLE_MODULE) for other in inside] if _is_own(value, package) else []
        elif inspect.isclass(value) or inspect.isfunction(value):
            pending.append((value.__module__, value.__qualname__.partition(".")[0]))
    return {name: code for name, code in found.items() if code}


def _is_own(module: ModuleType, package: str) -> bool:
    """Whether a module is of the class's own package, or else no installed library."""
    top, file = module.__name__.partition(".")[0], getattr(module, "__file__", None)
    if top in _LIBRARIES or not (file or "").endswith(".py"):
        return False
    path = Path(str(file))
    installed = {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    )
    return top == package or not installed


def _statements(module: ModuleType) -> list[ast.stmt]:
    return ast.parse(Path(str(module.__file__)).read_bytes()).body


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, _DEFINITIONS):
        return node.name == name
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    return any(_binds(child, name) for child in ast.iter_child_nodes(node))
