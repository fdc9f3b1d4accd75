PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest
IN_PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal
EXAMPLE := $(BIN)/ci-lib -f examples/gemm/ci.yaml
BENCHMARKS ?= generate_speed run_overhead cache_key deb_handover run_scale monorepo log_memory parse_speed history_scale \
	gate_accuracy paired_gate suite_speed suite_memory shard_balance gpu_workers history_of_tests history_of_builds \
	selection_speed selection_scale bisect_accuracy trends_scale

.PHONY: demo test test-fast test-engine coverage test-jenkins lint hooks bench docs docs-site

# Exit status 3 means that the machine could not do it: no engine, or no way to get the image.
demo: $(VENV)/has-ci-lib
	$(EXAMPLE) generate
	@$(EXAMPLE) run $(ARGS); status=$$?; [ $$status = 3 ] || exit $$status; \
	printf '\nDocker cannot run the demo on this machine (see above), so it runs on the host.\n\n'; \
	$(EXAMPLE) run --runtime host $(ARGS)

test: $(VENV)/has-test
	$(PYTEST) $(IN_PARALLEL) $(ARGS)

# The tests that need no Docker, Groovy, browser or server. The summary lists failures only, since many tests skip.
test-fast: $(VENV)/has-test
	CI_LIB_TEST_JENKINS= $(PYTEST) $(IN_PARALLEL) --fast -rfE $(ARGS)

# The tests that use a container engine, but for the scenarios and the templates. See .ci/current-engine.
test-engine: $(VENV)/has-test
	$(PYTEST) $(IN_PARALLEL) -p tests.support.engine_only --ignore tests/scenarios --ignore tests/templates $(ARGS)

# The tests, and then the share of each package's lines that they ran in their own process.
coverage: $(VENV)/has-test
	$(PYTEST) $(IN_PARALLEL) --cov --cov-report=html --cov-report=json $(ARGS)
	@$(BIN)/python .ci/coverage_summary.py build/coverage/coverage.json

# The scenarios on a real, disposable controller, one at a time. JENKINS_USER and JENKINS_TOKEN are an administrator's.
test-jenkins: $(VENV)/has-test
	$(if $(CI_LIB_TEST_JENKINS),,$(error Set CI_LIB_TEST_JENKINS to the URL of a disposable Jenkins))
	$(PYTEST) tests/scenarios tests/jenkins/client/test_any_server.py $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Makes git run the linters before each commit.
hooks: $(VENV)/has-lint $(VENV)/has-test
	$(BIN)/pre-commit install

# All of them run, even after a miss.
bench: $(VENV)/has-bench
	@status=0; for name in $(BENCHMARKS); do \
		echo "== benchmarks/$$name.py"; $(BIN)/python benchmarks/$$name.py || status=1; \
	done; exit $$status

# Writes the pages of the manual that are generated from the code.
docs: $(VENV)/has-test
	$(BIN)/python -m tests.docs.reference

# With --strict, a broken link fails the build.
docs-site: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict --site-dir build/site

$(VENV)/has-ci-lib: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# Installs the extra of pyproject.toml that follows `has-`.
$(VENV)/has-%: $(VENV)/has-ci-lib
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
