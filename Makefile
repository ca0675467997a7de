# make                 build the library, the gpuwatch command and the simulated GPU
# make install         honours PREFIX and DESTDIR
# make demo            set up, build, and explain a small program's out-of-memory error
# make wheel           build the manylinux wheel in dist/; needs micromamba, mamba or conda
#
# make check           the unit tests, and stored captures replayed through the reporter
# make record-check    record those captures again
# make test            set up, build, and run the tests on the simulated GPU
# make lint            clang-format, clang-tidy, ruff and mypy; .ci/run does this after `make test`
#
# These take longer, or need a large environment:
# make test-long       the few tests that `make test` skips for their length
# make test-fit        ask `fit` about more programs
# make test-fix        give `fix` every failing program, and judge its answers; FIX=NAME for one or a set
# make test-spill      run the same programs under --spill; SPILL=NAME for some
# make test-matrix     other releases of PyTorch and Python, and real JAX, TensorFlow,
#                      ONNX Runtime, llama.cpp and vLLM; MATRIX=NAME for some
# make test-libraries  TRL, bitsandbytes, SDXL and FSDP2 under `fit`
# make test-trackers   real experiment trackers under `fit`
# make test-wheel      install from the wheel and from a git URL
# make pack-gpu        build and pack what `make test-gpu` needs on another machine
# make test-gpu        the tests on a real GPU; builds nothing
# make test-reference  compare the simulated H100 with a real one; REFERENCE=SET for a part
# make published       repeat figures that others measured on other cards; PUBLISHED=NAME for some
# make bench           measure the cost; PREBUILT=1 on a machine that can't build, BENCH=NAME for one

VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuwatch
PYTHON ?= $(CACHE)/env/bin/python

ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

# The hooks are typed from CUDA 13's headers. They work with any driver and runtime.
CUDA_HOME ?= /usr/local/cuda
TOOLKIT := $(shell grep -qs 'define CUDA_VERSION 13' $(CUDA_HOME)/include/cuda.h && echo $(CUDA_HOME)/include)
CUDA_INCLUDES := $(addprefix -isystem ,$(TOOLKIT) $(CACHE)/cuda/nvidia/cu13/include)

CXXFLAGS ?= -O2
# `make test` and `make lint` turn warnings into errors; a user's newer compiler must still build.
BASE_FLAGS = -std=c++20 -Wall -Wextra -Wno-missing-field-initializers $(WERROR) -I. $(CUDA_INCLUDES)
OBJ := $(BUILD)/obj
objects = $(patsubst %.cc,$(OBJ)/%.o,$(1))
say = @printf '  %-5s %s\n' $(1) $@; mkdir -p $(@D)

# Each part adds to these, and sets PART_FLAGS on its own objects.
PRODUCTS :=
TEST_PRODUCTS :=
include interpose/build.mk tools/simgpu/build.mk tools/layer/build.mk tools/cli/build.mk
include tools/demo/build.mk tools/wheel/build.mk
include $(wildcard tests/*/build.mk)

.PHONY: all clean
all: $(PRODUCTS)

$(OBJ)/%.o: %.cc
	$(call say,CXX)
	@$(CXX) $(BASE_FLAGS) $(CXXFLAGS) $(PART_FLAGS) -MMD -MP -c $< -o $@

.PHONY: demo run-demo test test-long test-build sanitized bench test-gpu run-tests lint install
demo:
	@scripts/setup build $(CACHE) $(TOOLKIT)
	@$(MAKE) run-demo
run-demo: all $(DEMO)
	@tools/demo/run $(BUILD)

test:
	@scripts/setup test $(CACHE)
	@scripts/setup build $(CACHE) $(TOOLKIT)
	@$(MAKE) test-build sanitized WERROR=-Werror
	$(BUILD)/tests/unit --gtest_brief=1
	$(PYTHON) -m pytest -n $(shell nproc) --dist worksteal $(PYTEST_FLAGS)
test-long:
	@$(MAKE) test PYTEST_FLAGS='-m long'
test-build: all $(DEMO) $(TEST_PRODUCTS)

sanitized: $(SANITIZED_PRODUCTS)

bench:
	@[ -n "$(PREBUILT)" ] || { scripts/setup test $(CACHE) && scripts/setup build $(CACHE) $(TOOLKIT) && $(MAKE) test-build; }
	@$(firstword $(wildcard $(PYTHON)) python3) tests/bench/run.py $(BUILD) $(BENCH)

# Builds nothing and installs nothing: the machine with the GPU may have no way to.
test-gpu:
	@tests/hardware/run $(BUILD) $(firstword $(wildcard $(PYTHON)) python3) $(PYTEST_FLAGS)

SOURCES = $(shell find interpose report tools tests -type f \( -name '*.cc' -o -name '*.c' -o -name '*.cu' -o -name '*.h' \))
lint:
	@scripts/setup lint
	@scripts/setup test $(CACHE)
	@scripts/setup build $(CACHE) $(TOOLKIT)
	@clang-format --dry-run --Werror $(SOURCES)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	@$(PYTHON) scripts/tidy.py $(CACHE)/tidy $(filter %.cc %.c,$(SOURCES)) -- $(filter-out -std=%,$(BASE_FLAGS)) \
	  -Werror -Wthread-safety -DGPUWATCH_VERSION='"$(VERSION)"'

install: all
	install -D -m 755 $(PROGRAM) '$(DESTDIR)$(PREFIX)/bin/gpuwatch'
	install -D -m 644 $(LIBRARY) '$(DESTDIR)$(PREFIX)/lib/libgpuwatch.so'
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/lib/gpuwatch-simgpu' $(SIMGPU_LIBRARIES)
	@[ -n '$(DESTDIR)' ] || scripts/register '$(PREFIX)/lib'

clean:
	rm -rf $(BUILD)

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)
