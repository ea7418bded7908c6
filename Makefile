PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Without its bytecode, each process would compile torch's sources anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check-wheel lab bench gpu

demo: .venv/.plain
	@$(BIN)/ldareg run notebooks/00_quickstart.ipynb

test: .venv/.test .venv/gensim
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal

check-wheel: .venv/.test
	$(BIN)/python tests/check_wheel.py

lab: .venv/.plain
	$(BIN)/jupyter lab notebooks/index.ipynb $(if $(filter 0,$(shell id -u)),--allow-root)

bench: .venv/.bench .venv/gensim
	for name in step grid topics fit classifier scale commands records explorers labelling busy; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; \
	done
	$(BIN)/python benchmarks/encoder.py trec banking77 congress_bills ag_news --setfit
	for name in choosing intervals screening; do $(BIN)/python benchmarks/$$name.py || exit 1; done

gpu: .venv/.test
	@$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no GPU.')"
	$(BIN)/pytest -k cuda
	$(BIN)/python benchmarks/step.py --device cuda
	$(BIN)/python benchmarks/grid.py --device cuda

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/gensim: | $(BIN)/python
	$(BIN)/python -P ldareg_core/install_gensim.py
	@touch $@

# One stamp for each extra of pyproject.toml, and one for none.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e ".$(if $(filter plain,$*),,[$*])"
	@touch $@
