PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo lint test

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/eigen-service compute --dataset digits --k 128 --out demo/digits.zarr --overwrite
	$(BIN)/trainer run --store demo/digits.zarr --splits 0,1,2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest
