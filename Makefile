PYTHON ?= python3
BIN := .venv/bin
# The engine's core. Keep it free of VMs, and under 2 minutes on 2 cores.
FAST := tests/unit tests/properties/test_stored_values.py tests/docs/test_references.py \
	$(addprefix tests/integration/,approvals runs/test_corrections.py runs/test_rollback.py runs/test_pipeline.py \
	usercode/test_tool_forms.py store/test_database_rules.py test_released_storage.py test_replay.py)

.PHONY: help setup system-packages demo test test-full test-fast test-live test-local-model test-firecracker test-production test-upgrade test-tctl chaos chaos-programs model bench bench-hosted bench-production docs lint format

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: system-packages .venv/.installed ## Install QEMU and the image tools if missing, and make .venv

demo: setup ## Run the procurement example; ARGS=--yes approves for you
	$(BIN)/perdure demo $(ARGS)

test: setup ## Run the tests on real Temporal, PostgreSQL and VMs; ARGS go to pytest
	@sh scripts/system-packages.sh for-tests
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

test-full: ## Run those with no sampling, and report their coverage; ARGS go to pytest
	FULL_SIZE=1 $(MAKE) test ARGS="--cov $(ARGS)"

test-fast: .venv/.installed ## Run the core's tests, on real Temporal and PostgreSQL but no VM; ARGS go to pytest
	$(BIN)/pytest -n 3 --dist worksteal $(FAST) $(ARGS)

test-live: setup ## Run pipelines on the real model PERDURE_MODEL at OPENAI_BASE_URL; ARGS go to pytest
	$(BIN)/pytest -rsP --show-capture=stdout tests/live/real_model.py $(ARGS)

test-local-model: .venv/.installed ## Run those on SmolLM2 under llama.cpp, which it downloads (3.4 GB); ARGS go to pytest
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement tests/live/requirements.txt
	$(BIN)/python -m tests.live $(ARGS)

test-firecracker: setup ## Run the VM tests on the firecracker and jailer on PATH; ARGS go to pytest
	$(BIN)/python -m tests.firecracker $(ARGS)

test-production: setup ## Run docker-compose.yml's stack as processes, and kill each in turn; needs Go
	@sh scripts/system-packages.sh for-production
	$(BIN)/pytest -rP --show-capture=stdout tests/production/drill.py $(ARGS)

test-upgrade: .venv/.installed ## Roll workers of release 0.1.0 to this code under load; needs the git history
	$(BIN)/pytest -rP --show-capture=stdout tests/production/upgrade.py $(ARGS)

test-tctl: .venv/.installed ## Start, query and approve a run with the tctl on PATH
	$(BIN)/pytest tests/production/tctl.py $(ARGS)

chaos: setup ## Kill every process, repair runs, and count the effects; ARGS go to the runner
	$(BIN)/python -m tests.chaos $(ARGS)

chaos-programs: setup ## Kill every process while programs in VMs send requests; ARGS go to pytest
	$(BIN)/pytest -rP --show-capture=stdout tests/chaos/programs.py $(ARGS)

model: .venv/.installed ## Check the protocol of effects and undos with Spin; ARGS go to the runner
	@sh scripts/system-packages.sh for-model
	$(BIN)/python -m tests.model $(ARGS)

bench: system-packages .venv-bench/.installed ## Measure Perdure beside LangGraph, DBOS and Temporal's plugin; ARGS go to the runner
	@.venv-bench/bin/python -m benchmarks.peers $(ARGS)

bench-hosted: .venv-bench-hosted/.installed ## Measure hosted agents beside their frameworks' own durability; ARGS go to the runner
	@.venv-bench-hosted/bin/python -m benchmarks.hosted $(ARGS)

bench-production: setup ## Measure what a turn costs each part of docker-compose.yml's stack; needs Go
	@sh scripts/system-packages.sh for-production
	@$(BIN)/python -m tests.production.sizing $(ARGS)

docs: .venv/.installed ## Generate docs/python-api.md from the code
	$(BIN)/python scripts/python_api.py

lint: .venv/.installed ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy scripts
	$(BIN)/lint-imports

format: .venv/.installed ## Format the code and sort its imports
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

system-packages:
	@PYTHON=$(PYTHON) sh scripts/system-packages.sh

.venv/.installed: requirements.txt pyproject.toml | system-packages
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Perdure needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo 'Installing Python packages, which takes a minute or two.'
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@

# The peers have a virtualenv of their own, so that nothing else comes to need them.
.venv-bench/.installed: benchmarks/requirements.txt
.venv-bench-hosted/.installed: benchmarks/hosted/requirements.txt
.venv-bench/.installed .venv-bench-hosted/.installed: pyproject.toml | .venv/.installed
	test -x $(@D)/bin/pip || $(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $(filter %.txt,$^)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@
