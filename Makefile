BIN := .venv/bin
SAME_PYTHON := $(BIN)/python --version 2>/dev/null | grep -qF "Python $$(cat .python-version)."

.PHONY: install demo bench bench-gpu test test-full-size demo-model demo-3d-model docs publish

install: .venv/.installed

# Wheels only: where a library has none, compiling it takes many minutes and often fails.
.venv/.installed: pyproject.toml constraints.txt .python-version
	@python=$$(sh scripts/find-python.sh) && { $(SAME_PYTHON) || "$$python" -m venv --clear .venv; }
	$(BIN)/python -m pip install --quiet --only-binary :all: --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/expunge demo --out runs/demo

bench: install
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.flops
	$(BIN)/python -m benchmarks.steps

bench-gpu: install
	$(BIN)/python -m benchmarks.gpu

docs: install
	$(BIN)/python -m scripts.docs

publish:
	cp runs/results/*.json benchmarks/results/
	$(MAKE) docs

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-full-size: install
	$(BIN)/pytest -m full_size

demo-model: install
	$(BIN)/python -m recipes.demo

demo-3d-model: install
	$(BIN)/python -m recipes.demo3d
