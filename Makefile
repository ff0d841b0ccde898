# Each target does its own set-up. `demo` and `test` need only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

# The markers of tests that need another program. Each has a target, such as `test-postgres`.
SERVICES := node postgres nginx jq browser
ONLY_PYTHON := $(foreach marker,$(SERVICES) llama,not $(marker) and) not ray

.PHONY: demo test test-slow test-services $(SERVICES:%=test-%) test-llama test-ray test-versions fuzz soak lint types tree docs bench

demo: .venv/.core
	$(BIN)/ssepipe demo

test: .venv/.dev
	$(BIN)/pytest -n auto -m "not slow and $(ONLY_PYTHON)"

test-slow: .venv/.dev
	$(BIN)/pytest -n auto -m "slow and $(ONLY_PYTHON)"

$(SERVICES:%=test-%): test-%: .venv/.dev
	.ci/system-packages $*
	$(BIN)/pytest -n auto -m $*

test-node: tests/e2e/peers/node_modules

test-services: .venv/.dev tests/e2e/peers/node_modules
	.ci/system-packages $(SERVICES)
	$(BIN)/pytest -n auto -m "$(subst $() , or ,$(SERVICES))"

# Needs micromamba. Downloads llama.cpp and a model of 270 MB into build/llama.
test-llama: .venv/.dev
	.ci/llama
	$(BIN)/pytest -m llama

# Needs root: Ray runs only in a network namespace of its own.
test-ray: .venv/.dev
	.ci/system-packages ray postgres
	$(INSTALL) -e '.[ray]'
	$(BIN)/pytest tests/pipeline/ray/test_ray.py

test-versions: .venv/.dev
	.ci/versions "not slow and $(ONLY_PYTHON)"

fuzz: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m e2e.fuzz $(ARGS)

soak: .venv/.dev
	.ci/system-packages postgres
	PYTHONPATH=tests $(BIN)/python -m e2e.soak $(ARGS)

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=build/src $(BIN)/lint-imports

docs: .venv/.dev tree
	$(BIN)/mkdocs build --strict

bench: .venv/.dev tests/e2e/peers/node_modules
	.ci/system-packages postgres
	$(INSTALL) -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/report.py
	for script in interfaces scaling footprint stores store_growth reading_stores file_sinks batches relay; do $(BIN)/python benchmarks/$$script.py || exit; done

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
	.ci/system-packages node
	npm ci --silent --prefix tests/e2e/peers
	touch $@
