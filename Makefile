# `make demo` and `make test` create the environment if need be. PYTHON=... names the interpreter.
VENV ?= .venv
BIN := $(VENV)/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1
PYTHON ?= python3 python3.12 python3.13 python3.14 python \
	$${PYENV_ROOT:-$$HOME/.pyenv}/versions/3.*/bin/python3
NEW_ENOUGH := import sys, ensurepip; sys.exit(sys.version_info < (3, 12))

.PHONY: demo test lint docs install

demo: $(VENV)/.installed
	$(BIN)/hafvf demo

test: $(VENV)/.installed-dev
	$(ONE_THREAD) $(BIN)/python -m pytest -n 2 --dist loadgroup

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# From scratch, so that no page of a removed name is left, and every warning shows.
docs: $(VENV)/.installed-dev
	rm -rf build/html docs/generated
	$(BIN)/python -m sphinx --fail-on-warning --quiet --conf-dir docs . build/html
	@echo "Open build/html/index.html"

install: $(VENV)/.installed-dev

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev]"
	@touch $@ $(VENV)/.installed

$(BIN)/python:
	@for python in $(PYTHON); do \
		if "$$python" -c '$(NEW_ENOUGH)' 2>/dev/null; then \
			echo "Creating $(VENV) with $$("$$python" --version)"; \
			exec "$$python" -m venv "$(VENV)"; \
		fi; \
	done; \
	echo "Found no Python 3.12 or newer with venv. Install one from python.org, with" >&2; \
	echo "'pyenv install 3.12', or with your system's packages (on Ubuntu, python3.12-venv)." >&2; \
	echo "If it is not on your PATH, name it: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; \
	exit 1
