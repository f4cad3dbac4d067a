# Each target sets up what it needs in .venv, from Python 3.15 or later.

BIN := .venv/bin
PYTHON := $(BIN)/python
RUNS := 200
SEED := 1
# The tests that need Linux namespaces are left out, and counted, on other systems.
ON_THIS_SYSTEM := $(if $(filter Linux,$(shell uname)),,and not linux)

.PHONY: setup demo test long quick coverage lint browser chaos bench

setup: .venv/installed

.venv/installed: pyproject.toml
	python3 -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[local,dev]'
	touch $@

# The demo needs none of the development tools.
demo:
	@echo "The first demo downloads:"
	@echo "  Python packages, which take about 0.6 GB in .venv"
	@echo "  a 3.4 GB model, into Hugging Face's cache. You can delete it after the demo."
	@echo "  llama.cpp and Redis from conda-forge, unless they are on your PATH"
	@echo "On Linux it leaves about 3 GB in ~/.cache/wfe: those programs and the converted model."
	@$(MAKE) --no-print-directory $(BIN)/wfe
	$(BIN)/wfe run examples/triage.js --args-file examples/bug-reports.json --model local --workspace none

$(BIN)/wfe: pyproject.toml
	python3 -m venv .venv
	$(PYTHON) -m pip install --editable '.[local]'
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTHON) -m tests.store.lint_lua

# The system's Chromium or Chrome, or else Playwright's.
browser: setup
	command -v chromium-headless-shell || command -v chromium || command -v chromium-browser || command -v google-chrome || $(BIN)/playwright install chromium

test: lint browser
	$(BIN)/pytest --numprocesses 4 --dist worksteal -m "not long $(ON_THIS_SYSTEM)"

# The slowest tests, which would take CI past 15 minutes.
long: setup
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m "long $(ON_THIS_SYSTEM)"

quick: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

# Branch coverage of `make test`, in workers and commands too.
coverage: setup browser
	$(BIN)/pytest --numprocesses 3 --dist worksteal --cov -m "not long $(ON_THIS_SYSTEM)"

# In namespaces of its own, so that its links and its processes end with it.
chaos: setup
	$(PYTHON) -c "from tests.support.nodes import redis_program as install; install()"
	unshare --map-root-user --net --pid --mount-proc --kill-child \
		$(PYTHON) -m tests.chaos.suite $(RUNS) $(SEED) $(BRIEF)

bench: setup
	$(PYTHON) -m pip install --quiet --editable '.[bench]'
	for name in bill compare conversations scale rows commands workspace tools turns doors sandbox; do $(PYTHON) -m benchmarks.$$name || exit; done
