# Each target sets up what it needs. The versions are those of constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
ARGS ?=
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal
EXAMPLES := tests/training/test_examples.py tests/test_install.py
JAX := tests/test_jax.py tests/test_jaxmarl.py
BROWSER := $(wildcard $(addprefix tests/play/test_,browser.py table_*.py viewer_*.py))
MAIN := $(addprefix --ignore ,$(EXAMPLES) $(JAX) $(BROWSER))
# A test or two for each library that an extra names.
OF_EXTRAS := \
	tests/training/test_training.py::test_the_run_folder_holds_all_and_loads_as_an_agent \
	tests/training/test_tuning.py::test_it_prunes_widens_and_resumes_to_the_same_trials \
	tests/play/test_server.py::test_an_illegal_move_gets_its_reason_and_changes_nothing \
	tests/language/test_chat.py::test_requests_run_side_by_side_with_the_models_name_and_options \
	tests/language/test_textarena.py \
	tests/test_offline.py::test_minari_normalises_random_to_0_and_the_best_network_to_1 \
	tests/test_jax.py::test_a_stored_agent_holds_nothing_of_jax_and_plays_alike \
	tests/agents/test_onnx.py::test_the_file_suits_older_runtimes \
	tests/agents/test_onnx.py::test_a_model_is_exported_with_its_statistics \
	tests/evaluation/test_openspiel.py::test_a_resampled_state_is_the_same_to_its_player_and_depends_on_nothing_else \
	tests/training/test_many_machines.py::test_ray_gives_the_same_results_without_a_shared_disk_and_survives_a_killed_worker \
	tests/test_extras.py
# Where torch comes from, if not from PyPI, whose Linux build brings 3 GB of CUDA packages.
TORCH_INDEX ?=
# PettingZoo does not install on 3.15 yet.
IS_SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
# With --no-compile, Python stores bytecode for the few modules that are ever imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test lint docs test-browser test-examples test-jax test-lowest test-rllib test-slow benchmark

train: .venv/.train
	$(BIN)/elfer train configs/selfplay.toml $(ARGS)

# Compiling ahead saves each test process from compiling the same.
test: .venv/.dev
	$(BIN)/elfer compile
	$(PYTEST) $(MAIN) -m "not slow" $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) $(MAIN) -m slow $(ARGS)

test-examples: .venv/.dev
	$(PYTEST) $(EXAMPLES) $(ARGS)

test-browser: .venv/.dev
	$(PYTEST) $(BROWSER) $(ARGS)

test-jax: .venv/.dev
	$(BIN)/pytest $(JAX) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.dev
	rm -rf build/pages && mkdir -p build/pages
	cp -R README.md CHANGELOG.md CITATION.cff LICENSE agents configs docs elfer_env training build/pages
	PATH="$(CURDIR)/$(BIN):$$PATH" NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

benchmark: .venv/.dev
	$(BIN)/python benchmarks/speed.py --write

# The envs and the command line, and then the extras, at the lowest versions that pyproject.toml
# allows. An older torch would bring 3 GB of CUDA, so torch and the test tools come from .venv.
test-lowest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct -e .
	$(BIN)/uv pip install --quiet --python .venv-lowest pytest hypothesis
	.venv-lowest/bin/pytest -q tests/envs tests/test_cli.py
	echo torch > .venv-lowest/excluded.txt
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct \
		--excludes .venv-lowest/excluded.txt --all-extras -r pyproject.toml
	echo "$(CURDIR)"/.venv/lib/*/site-packages > "$$(echo .venv-lowest/lib/*/site-packages)/borrowed.pth"
	@# The borrowed packages name pytest plugins that their lowest versions lack.
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv-lowest/bin/pytest -q $(OF_EXTRAS)

test-rllib: .venv-rllib
	.venv-rllib/bin/python -m pytest -q tests/training/test_examples.py -k rllib

.venv/.train: pyproject.toml constraints.txt
	@$(PYTHON) $(IS_SUPPORTED) || { echo "Python 3.11 to 3.14 is needed: make PYTHON=python3.11"; exit 1; }
	@# A venv from another Python, or one that was left without pip, is made anew.
	{ $(BIN)/python $(IS_SUPPORTED) && $(BIN)/python -c 'import pip'; } 2>/dev/null || $(PYTHON) -m venv --clear .venv
	$(BIN)/python $(INSTALL) "pip>=25.1"
	$(if $(TORCH_INDEX),$(BIN)/python $(INSTALL) -c constraints.txt --no-deps --index-url "$(TORCH_INDEX)" torch)
	$(BIN)/python $(INSTALL) -c constraints.txt -e ".[train]"
	touch $@

.venv/.dev: .venv/.train
	$(BIN)/python $(INSTALL) -c constraints.txt -e ".[train,web,ray,openspiel,chat,textarena,offline,jax,onnx]" --group dev --group peers
	touch $@

# RLlib pins an older Gymnasium than constraints.txt does. Its venv borrows the rest from .venv.
.venv-rllib: .venv/.dev
	$(BIN)/python -m venv --clear --without-pip $@
	echo "import site; site.addsitedir('$$(echo "$(CURDIR)"/.venv/lib/*/site-packages)')" \
		> "$$(echo $@/lib/*/site-packages)/borrowed.pth"
	grep -v '^gymnasium==' constraints.txt > $@/constraints.txt
	$@/bin/python $(INSTALL) -c $@/constraints.txt "ray[rllib]"
	touch $@
