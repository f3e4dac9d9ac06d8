# Each target does all of its own set-up. In the environment of environment.yml, it uses that.
ifeq ($(CONDA_DEFAULT_ENV),einloom)
BIN := $(CONDA_PREFIX)/bin
SETUP :=
else
BIN := $(CURDIR)/.venv/bin
SETUP := .venv/.installed
endif
export PATH := $(BIN):$(PATH)
export CMAKE_CXX_COMPILER_LAUNCHER ?= $(if $(shell command -v ccache),ccache)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test build docs wheel sdist dist-tools lint format lint-tools clean test-asan test-ubsan test-tsan fuzz fuzzers

demo: build
	$(BIN)/python examples/fashion_mnist.py

test: build
	build/tests/einloom_tests --gtest_brief=1
	$(BIN)/python -m pytest -q

build: $(SETUP)
	@echo "Building Einloom (several minutes the first time)"
	@$(PIP) --no-build-isolation --no-deps --config-settings build-dir=build \
		--config-settings cmake.define.EINLOOM_TESTS=ON .

docs: build
	$(BIN)/python scripts/api_reference.py

# auditwheel copies in the libraries that the module links. FFTW would bring the GPL with it.
FFTW := OFF
wheel: dist-tools
	rm -rf build-wheel/linked
	$(BIN)/python -m build --wheel --no-isolation --outdir build-wheel/linked -Cbuild-dir=build-wheel \
		-Ccmake.define.EINLOOM_FFTW=$(FFTW) -Ccmake.define.EINLOOM_MPI_BY_NAME=ON
	$(BIN)/python -m auditwheel repair --wheel-dir dist build-wheel/linked/*.whl

sdist: dist-tools
	$(BIN)/python -m build --sdist --no-isolation

dist-tools: $(SETUP)
	@$(PIP) build auditwheel patchelf

lint: build lint-tools
	scripts/lint $(FILES)

format: lint-tools
	git ls-files -co --exclude-standard '*.h' '*.cuh' '*.cpp' | xargs $(BIN)/clang-format -i
	$(BIN)/ruff format --quiet .

lint-tools: $(SETUP)
	@$(PIP) -r requirements-lint.txt

.venv/.installed: apt-packages.txt requirements-dev.txt
	scripts/install-system-packages
	python3 -m venv .venv
	$(PIP) -r requirements-dev.txt
	touch $@

# The C++ tests under a sanitizer, in a build of their own. The first two share one.
test-asan test-ubsan: SANITIZE := address,undefined
test-tsan: SANITIZE := thread
test-asan test-ubsan test-tsan: $(SETUP)
	scripts/test-sanitized $(SANITIZE)

FUZZERS := equation shape layout_rules safetensors checkpoint_index
FUZZ_SECONDS := 600
FUZZ_FLAGS := -timeout=10

fuzz: $(FUZZERS:%=fuzz-%)

fuzz-%: fuzzers
	mkdir -p build-fuzz/corpus/$*
	build-fuzz/$* -max_total_time=$(FUZZ_SECONDS) $(FUZZ_FLAGS) -print_final_stats=1 \
		-dict=fuzz/words.dict -artifact_prefix=build-fuzz/$*- build-fuzz/corpus/$* fuzz/seeds/$*

fuzzers: $(SETUP)
	cmake -S fuzz -B build-fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++
	cmake --build build-fuzz

clean:
	rm -rf build build-* dist .venv
