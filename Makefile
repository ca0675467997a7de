# make            build the library, the program and the simulated GPU; installs nothing
# make demo       set up, build, and explain a small program's out-of-memory error
# make test       set up, build, and run every test on the simulated GPU
# make test-gpu   run the same tests on a real GPU, from the binaries of `make test-build`
# make lint       clang-format, clang-tidy, ruff and mypy
# make install    honours PREFIX and DESTDIR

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
include $(wildcard interpose/build.mk tools/simgpu/build.mk tools/cli/build.mk tests/*/build.mk)

.PHONY: all clean
all: $(PRODUCTS)

$(OBJ)/%.o: %.cc
	$(call say,CXX)
	@$(CXX) $(BASE_FLAGS) $(CXXFLAGS) $(PART_FLAGS) -MMD -MP -c $< -o $@

clean:
	rm -rf $(BUILD)

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)
