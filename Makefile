PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo quick test check bench

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@echo "Installing into .venv, once."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/countroom demo

quick: install
	$(BIN)/pytest --quiet -m "not services" tests/verifier

test: install
	$(BIN)/pytest --numprocesses 3 --dist worksteal

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m bench.race
	$(BIN)/python -m bench.race --sparse
