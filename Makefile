PYTHON ?= python3
BIN := .venv/bin
PACKAGES := compiler hwconfigs isa iss runtime
# mypy and import-linter read the folders under the name that they install as.
LINKED := build/typecheck

# Compiling every module of every dependency would double the wait. Python keeps those that are imported.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint kernels docs clean

$(BIN)/.runs: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

$(BIN)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) '.[dev]'
	touch $@ $(BIN)/.runs

demo: $(BIN)/.runs
	$(BIN)/npulab run zoo:resnet18 --validate --out out/demo

lint: $(BIN)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LINKED) && mkdir -p $(LINKED)/npulab && touch $(LINKED)/npulab/__init__.py
	for name in $(PACKAGES); do ln -s ../../../$$name $(LINKED)/npulab/$$name; done
	MYPYPATH=$(LINKED) $(BIN)/mypy -p npulab
	PYTHONPATH=$(LINKED) $(BIN)/lint-imports --no-cache

# Compiling the kernels takes as long as linting, so the two run side by side.
kernels: $(BIN)/.installed
	$(BIN)/npulab run zoo:conv_chain:layers=1 --shape input=1x3x4x4 --check > /dev/null

test: $(BIN)/.installed
	$(MAKE) -j 2 lint kernels
	$(BIN)/pytest -n 2 --dist worksteal

docs: $(BIN)/.installed
	$(BIN)/python docs/generate.py

clean:
	rm -rf .venv build out *.egg-info
