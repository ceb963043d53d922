PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: run test bench

run: .venv/installed
	$(BIN)/mbrl train Pendulum-v1 --out runs/first
	$(BIN)/mbrl report runs/first --out report

test: .venv/installed-dev .venv/metaworld
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

bench: .venv/installed-dev .venv/mbrl-lib
	$(BIN)/python -m experiments.benchmarks $(ONLY)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@

# Meta-World needs an older mujoco, so its test puts this folder first on the path.
.venv/metaworld: | .venv/installed
	$(BIN)/pip install --quiet --no-deps --target $@ metaworld==3.1.2 mujoco==3.3.0

# mbrl-lib has our import name, so it gets a folder of its own. Its own pins fail on Python 3.11.
.venv/mbrl-lib: | .venv/installed
	$(INSTALL) --no-deps --target $@ mbrl==0.2.0 hydra-core==1.3.2 omegaconf==2.3.0 \
		antlr4-python3-runtime==4.9.3 termcolor tqdm
