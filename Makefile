# `make demo` and `make test` each install what they need into .venv, at the versions in constraints.txt.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
# Empty, it takes the latest release of everything.
CONSTRAINTS ?= constraints.txt
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --no-compile $(if $(CONSTRAINTS),-c $(CONSTRAINTS),--upgrade --upgrade-strategy eager)
# Compiling only the modules that get imported saves minutes, provided that Python may keep the result.
unexport PYTHONDONTWRITEBYTECODE
IS_RIGHT = -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")' 2>/dev/null
NEEDS_PYTHON = $(if $(shell $(PYTHON) $(IS_RIGHT) && echo yes),,\
	$(error Install Python $(VERSION) (for one, with `uv python install $(VERSION)`), or name it as PYTHON=/path/to/python))

.PHONY: demo test pytest gpu-check lint constraints another-python

demo: $(VENV)/installed
	$(BIN)/prednext demo

test: $(VENV)/installed-dev
	$(MAKE) -j 2 lint pytest

# Two test processes of one thread each suit the tests' tiny tensors.
pytest: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# All that needs a GPU, in one file. VIDEOS is any folder of videos; unset, the benchmarks use generated ones.
gpu-check: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.gpu_check $(if $(VIDEOS),--videos "$(VIDEOS)")

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Pins the latest releases that fit together. Run `make test` before you commit them.
constraints: $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --dry-run --ignore-installed --report $(VENV)/latest.json -e ".[dev]"
	$(BIN)/python -c 'import json, pathlib; \
		found = json.loads(pathlib.Path("$(VENV)/latest.json").read_bytes())["install"]; \
		pins = ("{name}=={version}\n".format(**each["metadata"]).lower() for each in found if not each["is_direct"]); \
		pathlib.Path("constraints.txt").write_text("".join(sorted(pins)))'

$(VENV)/pyvenv.cfg: $(shell $(BIN)/python $(IS_RIGHT) || echo another-python)
	$(NEEDS_PYTHON)
	$(PYTHON) -m venv $(if $(wildcard $@),--clear) $(VENV)

$(VENV)/installed: $(VENV)/pyvenv.cfg setup.cfg $(CONSTRAINTS)
	$(INSTALL) -e .
	touch $@

$(VENV)/installed-dev: $(VENV)/pyvenv.cfg setup.cfg $(CONSTRAINTS)
	$(INSTALL) -e ".[dev]"
	touch $@ $(VENV)/installed
