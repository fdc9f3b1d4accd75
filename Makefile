PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXAMPLE := $(BIN)/ci-lib -f examples/gemm/ci.yaml
BENCHMARKS ?= generate_speed run_overhead cache_key deb_handover run_scale log_memory parse_speed history_scale \
	gate_accuracy

.PHONY: docs demo test test-jenkins lint bench

# Exit status 3 means that the machine could not do it: no engine, or no way to get the image.
demo: $(VENV)/has-ci-lib
	$(EXAMPLE) generate
	@$(EXAMPLE) run $(ARGS); status=$$?; [ $$status = 3 ] || exit $$status; \
	printf '\nDocker cannot run the demo on this machine (see above), so it runs on the host.\n\n'; \
	$(EXAMPLE) run --runtime host $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

# The scenarios on a real, disposable controller, one at a time. JENKINS_USER and JENKINS_TOKEN are an administrator's.
test-jenkins: $(VENV)/has-test
	$(if $(CI_LIB_TEST_JENKINS),,$(error Set CI_LIB_TEST_JENKINS to the URL of a disposable Jenkins))
	$(BIN)/python -m pytest tests/scenarios tests/jenkins/client/test_any_server.py $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# All of them run, even after a miss.
bench: $(VENV)/has-bench
	@status=0; for name in $(BENCHMARKS); do \
		echo "== benchmarks/$$name.py"; $(BIN)/python benchmarks/$$name.py || status=1; \
	done; exit $$status

docs: $(VENV)/has-test
	$(BIN)/python -m tests.docs.reference

$(VENV)/has-ci-lib: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/has-%: $(VENV)/has-ci-lib
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
