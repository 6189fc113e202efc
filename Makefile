# Every target makes .venv and installs what it needs. ARGS goes to the tool: make test ARGS='-k saxpy'.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# cython-lint looks for pycodestyle there, and tests for mpiexec.
export PATH := $(abspath $(BIN)):$(PATH)
# A second build of the same sources, such as a wheel's, takes Cython's output from there.
export CYTHON_CACHE_DIR := $(abspath build/cython-cache)

EXTENSION_SOURCES := $(shell find l0py -name _stacks -prune -o \( -name "*.pyx" -o -name "*.px[di]" -o -name "*.h" \) -print)
COMPILED_MODULES := $(subst /,.,$(basename $(filter %.pyx,$(EXTENSION_SOURCES))))
HAND_WRITTEN_CYTHON := $(shell find l0py -name _generated -prune -o -name '*.pyx' -print -o -name '*.pxd' -print)

.PHONY: run test test-quick test-peers test-threads sanitize soak lint kernels recipes bindings stubs docs site pictures bench wheels clean
.NOTPARALLEL:
.PRECIOUS: $(VENV)/.with-%

run: $(VENV)/.with-cpu
	$(BIN)/l0py info
	$(BIN)/l0py sample mandelbrot -o mandelbrot.png

test: $(VENV)/.with-dev
	$(BIN)/python -m tools.suite $(ARGS)

test-quick: $(VENV)/.with-dev
	$(BIN)/python -m tools.suite --quick $(ARGS)

test-peers: $(VENV)/.with-dev $(VENV)/.with-peers
	$(BIN)/python -m tools.suite --peers $(ARGS)

test-threads: $(VENV)/.with-dev
	$(BIN)/python -m tools.free_threaded $(ARGS)

sanitize: $(VENV)/.with-dev
	$(BIN)/python -m tools.sanitize $(ARGS)

soak: $(VENV)/.with-dev
	for stack in intel:bmg-g21 cpu-driver opencl; do \
	    $(BIN)/python tools/stack.py $$stack tools/soak.py $(ARGS) || exit; done

lint: $(VENV)/.with-dev
	$(BIN)/ruff check
	$(BIN)/ruff check --preview --select PLC2701 l0py
	$(BIN)/ruff format --check
	$(BIN)/cython-lint $(HAND_WRITTEN_CYTHON)
	$(BIN)/python -m tools.stubs --check
	$(BIN)/mypy
	$(BIN)/stubtest --concise --mypy-config-file pyproject.toml \
	    --allowlist tools/stubtest-allowlist.txt --ignore-unused-allowlist \
	    l0py.raw $(filter-out l0py.raw.%,$(COMPILED_MODULES))

kernels: $(VENV)/.with-cpu
	$(BIN)/python tools/build_kernels.py $(ARGS)

recipes: $(VENV)/.with-cpu
	$(BIN)/python -m tools.recipes

# Doesn't build the package, which may not compile until the bindings are new.
bindings: $(VENV)/.build-tools
	$(BIN)/pip install --quiet platformdirs pycparser
	$(BIN)/python -m tools.bindgen "$$(PYTHONPATH=l0py $(BIN)/python -c 'from _stacks import headers; print(headers())')"

stubs: $(VENV)/.with-dev
	$(BIN)/python -m tools.stubs

docs: $(VENV)/.with-cpu
	$(BIN)/python -m tools.api_reference

# Doesn't build the package: the API reference is committed, and the suite fails when it is stale.
site: $(VENV)/.site-tools
	$(BIN)/mkdocs build $(ARGS)

pictures: $(VENV)/.with-cpu
	$(BIN)/python -m tools.pictures

bench: $(VENV)/.with-dev $(VENV)/.with-peers
	$(BIN)/python -m tools.bench $(ARGS)

wheels: $(VENV)/.with-dev
	rm -rf dist
	$(BIN)/python -m tools.wheels

clean:
	rm -rf build dist $(VENV)/.with-*
	find l0py -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.build-tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -c \
	    'import tomllib; print(*tomllib.load(open("$<", "rb"))["build-system"]["requires"], sep="\n")' > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	printf '[build_ext]\nbuild_lib = build/editable\n' > $(VENV)/editable.cfg
	touch $@

$(VENV)/.site-tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -c \
	    'import tomllib; print(*tomllib.load(open("$<", "rb"))["dependency-groups"]["site"], sep="\n")' > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

# Compiling all of PyTorch and SciPy to bytecode takes longer than their tests, which import a small part.
$(VENV)/.with-peers: PIP_OPTIONS := --no-compile

# Installs the extra that the stem names. An editable install normally compiles everything anew, with a
# fresh Cython in a temporary folder. With both kept, only the modules whose sources changed are rebuilt.
$(VENV)/.with-%: $(VENV)/.build-tools setup.py $(EXTENSION_SOURCES)
	DIST_EXTRA_CONFIG=$(abspath $(VENV))/editable.cfg \
	    $(BIN)/pip install --quiet $(PIP_OPTIONS) --no-build-isolation --editable '.[cpu,$*]'
	touch $@
