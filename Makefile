# Each target makes .venv first if need be. PYTHON chooses the interpreter: 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# pip would take minutes to compile every module, so Python caches those that it imports. Without
# that cache, each notebook and test process spends half a minute on compiling them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: book pdf test test-site lint notebooks install clean

book: $(READY)
	$(BIN)/jupyter-book build book/

pdf: $(READY)
	$(BIN)/jupyter-book build book/ --builder singlehtml
	$(BIN)/python book/_ext/print_pdf.py

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2

# After `make book`. It needs Chromium.
test-site: $(READY)
	PMAE_SITE=_build/html $(BIN)/python -m pytest --numprocesses 2 tests/site

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Carry edits of notebooks/*.py over to the .ipynb files, and of the settings to the manual.
notebooks: $(READY)
	$(BIN)/jupytext --to ipynb --update notebooks/*.py
	$(BIN)/python book/_ext/settings_tables.py

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pmae needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -c 'import pmae_experiments.display'
	touch $@

clean:
	rm -rf _build book/notebooks
