PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lab bench

demo: .venv/.demo
	@$(BIN)/ldareg run notebooks/00_quickstart.ipynb

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

lab: .venv/.demo
	$(BIN)/jupyter lab notebooks/index.ipynb $(if $(filter 0,$(shell id -u)),--allow-root)

bench: .venv/.bench
	$(BIN)/python benchmarks/step.py
	$(BIN)/python benchmarks/classifier.py
	$(BIN)/python benchmarks/explorers.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[$*]"
	@touch $@
