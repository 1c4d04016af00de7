PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

BENCHMARKS := real_tables speed kernels sweep sequences variational acceleration command_line large \
	quality sequence_quality ablation intervals targets

.PHONY: demo test docs bench

demo: $(VENV)/.base
	$(BIN)/latentia fit examples/data/penguins.csv -k 3 --ignore species,island,sex,year --out demo

test: $(VENV)/.dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -n auto

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

# Also needs R with mclust and MASS. Run nothing else meanwhile.
bench: $(VENV)/.bench
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py --write || exit; done

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
