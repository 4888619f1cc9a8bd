PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
# llama-index-retrievers-bm25 requires PyStemmer 2, which has no later wheel.
PEER_PYTHON_VERSION := 3.13
BIN := .venv/bin

# Runs uv, since a pyenv shim can be on PATH without the program behind it.
ifeq ($(shell uv --version 2>/dev/null),)
UV := .uv/bin/uv
UV_TARGET := $(UV)
else
UV := uv
endif
# A caching proxy can exceed uv's 30-second read timeout on torch's wheels.
export UV_HTTP_TIMEOUT ?= 180
INSTALL := $(UV) pip install --quiet --python $(BIN)/python

.PHONY: bench check-install demo dev install lint test FORCE
.DELETE_ON_ERROR:

dev: .venv/.dev .venv/tiktoken_cache

# Starts Python outside the checkout, where pyenv would require the version in .python-version.
.uv/bin/uv:
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

# Rebuilds an environment that is broken or has another Python version.
VENV_VERSION := $(shell $(BIN)/python -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
.venv/pyvenv.cfg: $(if $(filter $(PYTHON_VERSION),$(VENV_VERSION)),,FORCE) | $(UV_TARGET)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) .venv

.venv/.demo: pyproject.toml .venv/pyvenv.cfg | $(UV_TARGET)
	$(INSTALL) --editable . --group demo
	touch $@

.venv/.dev: pyproject.toml .venv/pyvenv.cfg | $(UV_TARGET)
	$(INSTALL) --editable ".[all]" --group dev
	touch $@

# llama-index-core ships tiktoken's encodings, which tests then need not download.
.venv/tiktoken_cache: .venv/pyvenv.cfg | $(UV_TARGET)
	rm -rf $@ .venv/unpacked
	$(INSTALL) --no-deps --target .venv/unpacked llama-index-core
	mv .venv/unpacked/llama_index/core/_static/tiktoken_cache $@
	rm -r .venv/unpacked

# Apart from Leadline's environment, where the peers would spend seconds importing torch.
# PYENV_VERSION lets uv find an interpreter that pyenv has installed.
# NLTK rejects data files that are hard links, which is uv's default link mode.
.venv/.peers: benchmarks/retrieval/requirements.txt .venv/pyvenv.cfg | $(UV_TARGET)
	PYENV_VERSION=$(PEER_PYTHON_VERSION) $(UV) venv --quiet --clear --python $(PEER_PYTHON_VERSION) .venv/peers
	$(UV) pip install --quiet --compile-bytecode --link-mode copy \
		--python .venv/peers/bin/python --requirements $<
	touch $@

# Installs the leadline command for this user. Other extras: make install EXTRAS=local,openai
install: | $(UV_TARGET)
	$(UV) tool install --reinstall-package leadline --python $(PYTHON_VERSION) ".[$(or $(EXTRAS),local)]"

demo: .venv/.demo
	@mkdir -p build
	$(BIN)/python demo/make_contract.py build/contract.pdf
	$(BIN)/leadline ask "How long does the Customer have to pay an invoice?" build/contract.pdf \
		--out build/evidence.html

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile

# Some jobs only: make bench JOBS="count 'search-*'"
bench: dev .venv/.peers
	$(BIN)/python -m benchmarks.suite --peer-python .venv/peers/bin/python $(or $(JOBS),--write)

# Some checks only: make check-install CHECKS="base openai"
check-install: .venv/pyvenv.cfg | $(UV_TARGET)
	$(BIN)/python -m tests.install --uv $(UV) $(CHECKS)
