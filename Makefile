PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
	-c constraints.txt
# pip compiles on one core, and would include every library's own tests.
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '/tests?/' .venv/lib */shamba_*/ || true
DEFINITION := pyproject.toml constraints.txt

.PHONY: demo test lint install bench constraints

demo: .venv/.plain
	@$(BIN)/shamba demo $(ARGS)

test: .venv/.all
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.all

bench: .venv/.all
	$(BIN)/python -m benchmarks $(ARGS)

# Record the versions in .venv as the tested ones.
constraints:
	{ echo '# The tested versions. `make constraints` writes this file.'; \
	  $(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip --exclude uv \
	  | sed 's/+.*//'; } > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Shamba needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.plain: $(DEFINITION) | $(BIN)/python
	$(INSTALL) -e .
	$(COMPILE)
	@touch $@

.venv/.all: $(DEFINITION) | $(BIN)/python
	$(INSTALL) -e '.[all,test,lint]'
	$(COMPILE)
	@touch $@ .venv/.plain
