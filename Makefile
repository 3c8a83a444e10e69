# A thin layer over the CMake presets. docs/building.md explains the targets and BOUGH_DEPS.

PRESET ?= release
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
SEEDS ?= 20
FUZZ_SECONDS ?= 60
SOAK_SECONDS ?= 600
API_EXAMPLES ?= 200
BOUGH_CASES ?= ../shared/cases
DEMO_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
DEPS := scripts/with-deps
SEEDED_TESTS := attention|matmul|rows|swap|sampler|masked|tree_random|tree_priors|tokenize|chat
SEEDED_TESTS := $(SEEDED_TESTS)|jinja|templates
SEEDED_TESTS := $(SEEDED_TESTS)|masks|triggers|number|format|regex_random|gbnf_random|random_schemas
SEEDED_TESTS := $(SEEDED_TESTS)|bias|cuda_standin_bias|kept|corpus|speculate|encoder|encoder_inputs|judge|snapshot_damage
SEEDED_TESTS := $(SEEDED_TESTS)|image_file|search_vote|sched_random|reply|drawn_replies|tracker

.PHONY: all install abi wheel demo clean lint screenshot
.PHONY: test test-tiers test-threads test-limits test-ray test-wheel sanitize cuda-test
.PHONY: cases compare-images
.PHONY: soak soak-serve fuzz fuzz-api bench bench-grammar bench-growth accuracy evaluation cuda-bench

# $(call build,FLAGS) configures and builds.
build = $(DEPS) sh -c 'cmake --preset $(PRESET) --log-level=WARNING $(CMAKE_FLAGS) >/dev/null && \
    cmake --build --preset $(PRESET) --parallel $(JOBS) $(1) -- --no-print-directory'

all:
	@$(call build)

# CMake takes DESTDIR from the environment.
install: override PRESET := release
install:
	@$(call build,--target bough_installed)
	@$(DEPS) cmake --install build --prefix '$(patsubst ~/%,$(HOME)/%,$(PREFIX))'

abi:
	@$(DEPS) sh -c '"$$(scripts/venv tests tests/requirements.txt)/bin/python" -B tests/support/abi.py'

demo: all
	build/bough run -m $(DEMO_MODEL) -n 8 --max-tokens 48 --pick logprob \
	    "Give one tip for growing tomatoes."

# Two tests run at a time, so Python's packages are installed first and no thread waits by spinning.
test: all
	@$(DEPS) scripts/venv tests tests/requirements.txt >/dev/null
	@$(DEPS) ctest --preset $(PRESET)

# Reads public data that is no part of the project, and skips its tests where that is absent.
cases: all
	@BOUGH_CASES='$(abspath $(BOUGH_CASES))' $(DEPS) tests/support/pytest -rs tests/cases

# SmolVLM beside llama.cpp's own kernels and its llama-mtmd-cli, which take minutes.
compare-images: all
	build/tests/engine/test_real_rows
	@$(DEPS) tests/support/pytest -rP tests/compare

# The kernels' tests for NEON under QEMU, and for AVX-512 through SIMDe.
test-tiers: all
	@$(DEPS) cmake --build --preset $(PRESET) --target tier_tests --parallel $(JOBS) -- -s
	@$(DEPS) ctest --preset $(PRESET) -C tiers -R '^tiers_'

sanitize:
	@$(MAKE) --no-print-directory test PRESET=sanitize

# Each row of docs/limits.md, under a cap on memory and time.
test-limits: all
	@PYTHONPATH='$(CURDIR)/build/python' $(DEPS) tests/support/pytest tests/limits

# The preset builds and runs only what has threads.
test-threads:
	@$(MAKE) --no-print-directory test PRESET=thread

lint: all
	@$(DEPS) scripts/lint

soak: all
	@for seed in $$(seq $(SEEDS)); do echo "seed $$seed"; \
	    BOUGH_TEST_SEED=$$seed $(DEPS) ctest --preset $(PRESET) --progress \
	    -R '^($(SEEDED_TESTS))$$' || exit; done

soak-serve: all
	@python3 -B bench/soak_serve.py --bough build/bough --seconds $(SOAK_SECONDS) $(SOAK_FLAGS)

# schemathesis, for longer than in `make test`, against a server of its own on the loopback.
fuzz-api: all
	@BOUGH_API_EXAMPLES=$(API_EXAMPLES) $(DEPS) tests/support/pytest -rP tests/server/test_openapi.py

fuzz:
	@$(MAKE) --no-print-directory all PRESET=fuzz
	@$(DEPS) scripts/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench: all
	@$(DEPS) bench/run
	@echo; if command -v $(NVCC) >/dev/null; then $(MAKE) --no-print-directory -s cuda-bench; \
	    else echo "SKIP: the CUDA benchmark needs $(NVCC)"; fi

bench-grammar: all
	@$(DEPS) bench/run-grammar '$(BOUGH_CASES)/maskbench.jsonl.gz' $(BENCH_FLAGS)

bench-growth: all
	@$(DEPS) bench/run-growth $(BENCH_FLAGS)

accuracy: all
	@$(DEPS) bench/run-accuracy $(BENCH_FLAGS)

evaluation: all
	@$(DEPS) bench/run-evaluation $(BENCH_FLAGS)

screenshot: all
	@PYTHONPATH=tests/support $(DEPS) sh -c \
	    '"$$(scripts/venv tests tests/requirements.txt)/bin/python" -B scripts/screenshot.py'

# These two need nvcc and its host compiler, and no CMake, library or network. Without a device the
# programs print a line and exit with 77, which is no failure.
cuda-test cuda-bench: cuda-%: build/cuda/%
	@$< || [ $$? = 77 ]

NVCC ?= nvcc
NVCC_FLAGS ?= -O2 -arch=all-major
CUDA_SOURCES := src/base/alloc.c src/base/error.c src/base/sized.c \
    $(wildcard src/sample/bias*.c src/kernels/cuda/*.c src/kernels/cuda/*.cu)
CUDA_HEADERS := $(wildcard include/*.h src/base/*.h src/sample/bias*.h src/kernels/cuda/*.h \
    tests/kernels/cuda/*.h)

build/cuda/test: tests/kernels/cuda/test_bias.c tests/kernels/cuda/pair.c
build/cuda/bench: bench/cuda_bias.cu
build/cuda/test build/cuda/bench: $(CUDA_SOURCES) $(CUDA_HEADERS)
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -D_GNU_SOURCE -Iinclude -Isrc -Itests $(filter-out %.h,$^) -o $@

# On a cluster of its own, on the loopback.
test-ray: all
	@PYTHONPATH='$(CURDIR)/build/python:$(CURDIR)/bench' $(DEPS) tests/support/pytest tests/ray

# A wheel for other machines bundles the pinned libraries, and never this machine's.
wheel:
	@BOUGH_DEPS=conda $(DEPS) scripts/wheel

# Two more builds, each installed into a new environment of the machine's own Python.
test-wheel: all
	@BOUGH_USER_PATH="$$PATH" BOUGH_DEPS=conda $(DEPS) tests/support/pytest -rs tests/wheel

clean:
	rm -rf build
