# A thin layer over the CMake presets. docs/building.md explains the targets and BOUGH_DEPS.

PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
DEMO_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
DEPS := scripts/with-deps

.PHONY: all demo test sanitize lint bench clean

all:
	@$(DEPS) sh -c 'cmake --preset $(PRESET) --log-level=WARNING $(CMAKE_FLAGS) >/dev/null && \
	    cmake --build --preset $(PRESET) --parallel $(JOBS) -- --no-print-directory'

demo: all
	build/bough run -m $(DEMO_MODEL) -n 8 --max-tokens 48 --pick logprob \
	    "Give one tip for growing tomatoes."

test: all
	@$(DEPS) ctest --preset $(PRESET)

sanitize:
	@$(MAKE) --no-print-directory test PRESET=sanitize

lint: all
	@$(DEPS) scripts/lint

bench: all
	@$(DEPS) bench/run

clean:
	rm -rf build
