PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python -c constraints.txt
# Without this, each command's first start takes several times as long.
COMPILE := $(BIN)/python -W ignore -m compileall -qq -j0 -x '/tests?/' .venv/lib */shamba_*/ || true
DEFINITION := pyproject.toml constraints.txt

.PHONY: demo test lint install bench constraints

demo: .venv/.plain
	@$(BIN)/shamba demo $(ARGS)

# Many tests wait on servers, so two cores keep three workers busy.
test: .venv/.all
	$(BIN)/pytest -n 3 $(ARGS)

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

$(BIN)/uv:
	@command -v $(PYTHON) > /dev/null || \
	  { echo "Shamba needs $(PYTHON). Install it, or give its path: make PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.plain: $(DEFINITION) | $(BIN)/uv
	$(INSTALL) -e .
	$(COMPILE)
	@touch $@

.venv/.all: $(DEFINITION) | $(BIN)/uv
	$(INSTALL) -e '.[all,test,lint]'
	$(COMPILE)
	@touch $@ .venv/.plain
