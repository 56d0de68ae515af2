PYTHON ?= python3
BIN := .venv/bin

# Tests start in the order that conftest.py gives them, the longest first.
PYTEST := pytest --dist loadgroup --no-loadscope-reorder

.PHONY: run tick test e2e lint bench constraints

# Or each test process would compile the package and the tests again.
unexport PYTHONDONTWRITEBYTECODE

run: .venv/.with-corpus ## Run a first tick, then serve the UI and the daemon
	@exec $(BIN)/crawl-pipeline dev $(ARGS)

tick: .venv/.with-corpus ## Run one tick
	@$(BIN)/crawl-pipeline tick $(ARGS)

# The quick tests make thousands of small databases, so they keep them in memory if it has room.
MEMORY_FOLDER = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 2000000 { print $$6 }')
test: export PYTEST_DEBUG_TEMPROOT ?= $(MEMORY_FOLDER)

test: .venv/.with-dev ## The quick tests. COVERAGE=1 adds the lines and branches that they cover.
ifdef COVERAGE
	@mkdir -p build
	@# On Python 3.11, coverage.py more than doubles the time of these tests.
	$(BIN)/slipcover --branch --source crawl_pipeline --out build/coverage.txt \
		-m $(PYTEST) -n 3 $(ARGS)
	@grep -E '^(File|\(summary\))' build/coverage.txt
	@echo "build/coverage.txt has each file, and what it misses."
else
	$(BIN)/$(PYTEST) -n 3 $(ARGS)
endif

e2e: .venv/.with-e2e ## The slow tests: days of ticks, real deadlines, the daemon and a browser
	$(BIN)/$(PYTEST) -m slow -n 4 $(ARGS)

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.with-dev ## See docs/performance.md
	$(BIN)/python -m benchmarks $(ARGS)

constraints: ## Pin the newest versions that fit pyproject.toml
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet '.[e2e]'
	build/pins/bin/pip list --format=freeze --exclude crawl-pipeline --exclude pip \
		--exclude setuptools > constraints.txt

# One stamp for each extra that has been installed.
.venv/.with-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a minute or two." >&2
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]' >&2
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Python 3.11 to 3.14 is needed, since Dagster needs one below 3.15: make PYTHON=python3.11")'
	@$(PYTHON) -m venv .venv
