# Each target does its own set-up. It needs Python 3.11 or later; the tests' other needs are in .ci/system-packages.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: demo fuzz soak test test-ray test-slow lint types tree test-versions docs bench

demo: .venv/.core
	$(BIN)/ssepipe demo

test: .venv/.dev tests/e2e/peers/node_modules
	.ci/system-packages
	$(BIN)/pytest -n auto -m "not slow"

test-versions: .venv/.dev tests/e2e/peers/node_modules
	.ci/versions

test-slow: .venv/.dev tests/e2e/peers/node_modules
	.ci/system-packages --slow
	$(BIN)/pytest -m slow

# Needs root: Ray runs only in a network namespace of its own.
test-ray: .venv/.dev
	$(INSTALL) -e '.[ray]'
	$(BIN)/pytest tests/pipeline/ray/test_ray.py

fuzz: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m e2e.fuzz $(ARGS)

soak: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m e2e.soak $(ARGS)

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=build/src $(BIN)/lint-imports

docs: .venv/.dev tree
	$(BIN)/mkdocs build --strict

bench: .venv/.dev tests/e2e/peers/node_modules
	$(INSTALL) -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/report.py
	for script in interfaces scaling footprint stores file_sinks batches; do $(BIN)/python benchmarks/$$script.py || exit; done

types: tree | .venv/.dev
	$(BIN)/mypy

# The three source folders as the one package that they install as, for tools that do not run the code.
tree:
	rm -rf build/src && mkdir -p build/src
	cp -Rp pipeline build/src/ssepipe && cp -Rp operators sinks build/src/ssepipe/

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.core: setup.cfg | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.dev: setup.cfg requirements-dev.txt | $(BIN)/uv
	$(INSTALL) -e '.[all]' -r requirements-dev.txt
	touch $@ .venv/.core

tests/e2e/peers/node_modules: tests/e2e/peers/package-lock.json
	.ci/system-packages
	npm ci --silent --prefix tests/e2e/peers
	touch $@
