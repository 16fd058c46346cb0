PYTHON ?= python3
BIN := .venv/bin
# The release that the exports are tested with.
TORCH := torch==2.13.0
DEMO := build/demo
SUBPACKAGES := boards compiler golden hw models sim
TYPE_TREE := .mypy_cache/tree

.PHONY: setup demo test lint bench regress

setup: .venv/.installed
	$(BIN)/python -m accelc.sim.tools

.venv/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[torch,dev]" $(TORCH)
	touch $@

# The shipped detector on a picture, then the headline: a network of the published size, at 416x416.
demo: setup
	$(BIN)/python -m accelc.models.belt_picture $(DEMO)/belt.png
	$(BIN)/accelc compile models/pretrained/ecsmv3-yolo-belt.onnx --board ax7z020 -o $(DEMO)/belt
	$(BIN)/accelc run $(DEMO)/belt "$${IMAGE:-$(DEMO)/belt.png}" --backend rtl --results $(DEMO)
	$(BIN)/accelc export ecsmv3-yolo --keep 0.8 -o $(DEMO)/ecsmv3-yolo.onnx
	$(BIN)/accelc compile $(DEMO)/ecsmv3-yolo.onnx --board ax7z020 -o $(DEMO)/ecsmv3-yolo
	$(BIN)/accelc verify $(DEMO)/ecsmv3-yolo

test: setup
	$(BIN)/pytest $(PYTEST_ARGS)

# mypy does not read setuptools' package-dir, so it gets a tree of links in the installed shape.
lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(TYPE_TREE) && mkdir -p $(TYPE_TREE)/accelc
	for part in accelc/* $(SUBPACKAGES); do ln -s "../../../$$part" $(TYPE_TREE)/accelc/; done
	cd $(TYPE_TREE) && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir .. -p accelc

regress: setup
	$(BIN)/python -m accelc.regress run $(REGRESS_ARGS)

bench: setup
	$(BIN)/python -m accelc.bench $(MODELS)
