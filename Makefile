# Needs only Python 3.11 or later: each target sets up what it uses in .venv.

PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
LOWEST := .cache/lowest-venv
SEARCH := .cache/search-venv
PEERS := .cache/peers-venv
export PATH := $(CURDIR)/$(BIN):$(PATH)
# With it, each of the many processes that tests start would compile pykatib anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-lowest test-coinstall test-cluster lint generate image lock
.PHONY: bench bench-speed bench-loop bench-features bench-search bench-cluster

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' Makefile

# `katib run` resumes what it finds in its state folder, so the demo starts by clearing its own.
demo: $(INSTALLED) ## Tune a two-worker TensorFlow model on this machine
	@rm -rf .katib/demo
	$(BIN)/katib run examples/tensorflow/experiment.yaml --state .katib/demo

test: $(INSTALLED) ## Run the tests that need no cluster (PYTEST_ARGS)
	$(BIN)/pytest --ignore tests/cluster --ignore tests/coinstall -n auto $(PYTEST_ARGS)

# Quick tests that between them use every dependency. Generating files needs the newest versions.
LOWEST_TESTS ?= tests/api --ignore tests/api/test_generated_files.py \
	--ignore tests/api/test_wire_contract.py tests/db_manager \
	$(patsubst %,tests/cli/test_%.py,best services validate) \
	$(addprefix tests/cli/test_run.py::test_,stdout_example_ends_with_its_best_values \
		terminal_gets_a_table_and_a_progress_bar failed_experiment_exits_1_with_the_cause \
		narrow_terminal_loses_columns_and_never_part_of_a_number interrupt_during_imports_is_quiet \
		stopping_ends_the_trainers_and_loses_nothing damaged_state_is_reported_and_left_as_it_is) \
	$(patsubst %,tests/collector/test_%.py,event_reader summary) \
	$(patsubst %,tests/local/test_%.py,gang leadership) \
	$(patsubst %,tests/python_api/test_%.py,function running) \
	$(patsubst %,tests/suggestion/test_%.py,every_algorithm objectives serving) \
	$(patsubst %,tests/ui/test_%.py,api form results) \
	$(addprefix tests/ui/test_browser.py::test_,from_the_form_to_the_deletion \
		the_front_is_plotted_and_leads_to_its_trials the_keyboard_brushes_an_axis)

test-lowest: $(LOWEST)/.installed ## Run the quick tests on the lowest versions allowed (LOWEST_TESTS)
	PATH="$(CURDIR)/$(LOWEST)/bin:$$PATH" pytest -n auto $(LOWEST_TESTS) $(PYTEST_ARGS)

test-coinstall: $(INSTALLED) ## Install the wheel beside TensorFlow, kfp and others, and tune there
	$(BIN)/pytest tests/coinstall -n auto $(PYTEST_ARGS)

test-cluster: $(INSTALLED) ## Run tests/cluster on a throwaway Kubernetes cluster, as root (PYTEST_ARGS)
	$(BIN)/python -m tests.cluster test -n 4 $(PYTEST_ARGS)

lint: $(INSTALLED) ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(INSTALLED) ## Regenerate the gRPC stubs, the CRDs and the manifests' lists of kinds
	$(BIN)/python scripts/generate_stubs.py
	$(BIN)/python scripts/generate_crds.py
	$(BIN)/python scripts/generate_manifests.py
	$(BIN)/python scripts/generate_pod_schema.py

image: ## Write the container image to dist/pykatib-image.tar (ENGINE, BASE_IMAGE)
	$(PYTHON) scripts/build_image.py $(ENGINE:%=--engine %) $(BASE_IMAGE:%=--base %)

bench: ## Run the benchmarks that need no cluster; fails if a target is missed
	@$(MAKE) --no-print-directory --keep-going bench-speed bench-loop bench-features bench-search

bench-speed: $(INSTALLED) ## Measure the sidecar, the DB manager, the command line, the UI and artifacts
	@missed=0; for name in sidecar storage command_line trial_folder web_ui artifacts; do \
		$(BIN)/python -m benchmarks.$$name || missed=1; echo; done; exit $$missed

bench-loop: $(PEERS)/.installed ## Time short trials and ask-and-tell, beside Optuna and Ray Tune
	$(PEERS)/bin/python -m benchmarks.daily_loop

bench-features: $(INSTALLED) ## Measure conditional spaces, Pareto fronts, warm starts and asha
	@missed=0; for name in conditional pareto warm-start asha; do \
		$(BIN)/python -m benchmarks.features $$name || missed=1; echo; done; exit $$missed

# YAHPO is a copy of github.com/slds-lmu/yahpo_data. Without it, LCBench and rbv2_xgboost are left out.
bench-search: $(SEARCH)/.installed ## Race the search against its peers; needs micromamba (YAHPO=DIR)
	$(SEARCH)/bin/python -m benchmarks.search trials $(if $(YAHPO),--yahpo "$(YAHPO)")
	$(if $(YAHPO),$(SEARCH)/bin/python -m benchmarks.search epochs --yahpo "$(YAHPO)" --plot docs/images/epochs.svg)
	$(SEARCH)/bin/python -m benchmarks.search categories
	$(SEARCH)/bin/python -m benchmarks.search time
	@missed=0; for name in noisy initial-trials time-budget; do \
		$(SEARCH)/bin/python -m benchmarks.features $$name || missed=1; echo; done; exit $$missed

bench-cluster: $(INSTALLED) ## Measure the Katib or pykatib of a cluster to throw away (CLUSTER=KUBECONFIG)
	@test -n "$(CLUSTER)" || { echo "Name its kubeconfig: make $@ CLUSTER=FILE" >&2; exit 1; }
	for measure in ceiling latency throughput "crowd --kind Pod" "throughput --kind Pod --trials 20000"; do \
		$(BIN)/python -m benchmarks.control_plane "$(CLUSTER)" $$measure || exit; done

RESOLVE := $(BIN)/uv pip compile --quiet --universal --no-header --no-annotate
COMPILE := $(RESOLVE) --python-version 3.11

# The images' locks are subsets of dev.txt, so that what is tested is what ships.
lock: | $(BIN)/uv ## Update the lock files (LOCK_ARGS=--upgrade for newer versions)
	$(COMPILE) $(LOCK_ARGS) requirements/tools.in -o requirements/tools.txt
	$(COMPILE) $(LOCK_ARGS) pyproject.toml --all-extras --group dev -o requirements/dev.txt
	$(COMPILE) $(LOCK_ARGS) --resolution lowest-direct pyproject.toml --extra pandas \
		requirements/lowest.in -o requirements/lowest.txt
	$(COMPILE) -c requirements/dev.txt pyproject.toml --extra s3 -o requirements/image.txt
	$(COMPILE) -c requirements/dev.txt examples/tensorflow/requirements.in -o examples/tensorflow/requirements.txt
	$(COMPILE) $(LOCK_ARGS) -c requirements/dev.txt pyproject.toml benchmarks/search/requirements.in \
		--overrides benchmarks/search/overrides.txt --excludes benchmarks/search/excludes.txt \
		-o benchmarks/search/requirements.txt
	$(COMPILE) $(LOCK_ARGS) -c requirements/dev.txt pyproject.toml benchmarks/daily_loop/requirements.in \
		-o benchmarks/daily_loop/requirements.txt
	echo torch | $(RESOLVE) $(LOCK_ARGS) --python-version 3.12 --excludes - requirements/callbacks.in \
		-o requirements/callbacks.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "pykatib needs Python 3.11 or later, and '$(PYTHON)' is not that." >&2; \
		echo "Name another one: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "'$(PYTHON)' cannot make virtual environments." >&2; \
		echo "On Debian or Ubuntu, install the package python3-venv." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements/tools.txt uv

# Without byte code, and where Python may not write it, every trial would compile TensorFlow anew.
$(INSTALLED): pyproject.toml requirements/dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --build-constraints requirements/tools.txt \
		--compile-bytecode --requirements requirements/dev.txt --editable .
	@touch $@

# Most of the lowest versions have no wheels for a later Python. uv fetches 3.11 if there is none.
$(LOWEST)/.installed: pyproject.toml requirements/lowest.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.11 $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --build-constraints requirements/tools.txt \
		--compile-bytecode --requirements requirements/lowest.txt --editable .
	@touch $@

$(PEERS)/.installed: pyproject.toml benchmarks/daily_loop/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(PEERS)
	$(BIN)/uv pip install --quiet --python $(PEERS) --build-constraints requirements/tools.txt \
		--compile-bytecode --requirements benchmarks/daily_loop/requirements.txt --editable .
	@touch $@

# Optuna's GPSampler and HEBO need PyTorch, and conda-forge's build of it comes without CUDA.
$(SEARCH)/.installed: benchmarks/search/requirements.txt | $(BIN)/uv
	rm -rf $(SEARCH) .cache/pytorch
	micromamba create --quiet --yes --prefix $(CURDIR)/.cache/pytorch --channel conda-forge pytorch-cpu
	$(BIN)/uv venv --python .cache/pytorch/bin/python --system-site-packages $(SEARCH)
	$(BIN)/uv pip install --python $(SEARCH) --build-constraints requirements/tools.txt \
		--no-deps --requirements $< --editable .
	@touch $@
