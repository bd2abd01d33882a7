PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PACKAGES := cli core flows models pipelines

.PHONY: run test lint constraints

run: .venv/installed
	$(BIN)/herder run quickstart

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

# mypy needs the package's name, so it sees the repository through a link called herder.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && ln -s "$(CURDIR)" "$$folder/herder" && cd "$$folder" && \
	"$(CURDIR)/$(BIN)/mypy" --config-file herder/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" \
		--explicit-package-bases $(PACKAGES:%=-p herder.%)

# Record the versions in the environment as the tested ones.
constraints: .venv/installed-dev
	{ echo "# The versions that the tests pass with. \`make constraints\` writes this file."; \
	$(BIN)/pip list --format=freeze --exclude herder --exclude pip --exclude setuptools | sed 's/+.*//'; } > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "herder needs Python 3.14: install it, or run make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

# pip compiles on one core, which is most of an install's time. A few packages ship files that cannot be compiled.
define install
	@echo "Installing herder in .venv. The log is .venv/install.log."
	@$(BIN)/pip install --no-compile -c constraints.txt -e '$(1)' > .venv/install.log 2>&1 || { tail -20 .venv/install.log; exit 1; }
	@$(BIN)/python -m compileall -q -j 0 .venv/lib >> .venv/install.log 2>&1 || true
	@touch .venv/installed $@
endef

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(call install,.)

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(call install,.[dev])
