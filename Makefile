# Each target does all of its own set-up. In the environment of environment.yml, it uses that.
ifeq ($(CONDA_DEFAULT_ENV),einloom)
BIN := $(CONDA_PREFIX)/bin
SETUP :=
else
BIN := $(CURDIR)/.venv/bin
SETUP := .venv/.installed
endif
export PATH := $(BIN):$(PATH)
CMAKE_FLAGS := -Ccmake.define.EINLOOM_TESTS=ON \
	$(if $(shell command -v ccache),-Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test build lint format lint-tools clean

demo: build
	$(BIN)/python examples/fashion_mnist.py

test: build
	build/tests/einloom_tests --gtest_brief=1
	$(BIN)/python -m pytest -q

build: $(SETUP)
	@echo "Building Einloom (several minutes the first time)"
	@$(PIP) --no-build-isolation --no-deps -Cbuild-dir=build $(CMAKE_FLAGS) .

lint: build lint-tools
	scripts/lint $(FILES)

format: lint-tools
	git ls-files -co --exclude-standard '*.h' '*.cpp' | xargs $(BIN)/clang-format -i
	$(BIN)/ruff format --quiet .

lint-tools: $(SETUP)
	@$(PIP) -r requirements-lint.txt

.venv/.installed: apt-packages.txt requirements-dev.txt
	scripts/install-system-packages
	python3 -m venv .venv
	$(PIP) -r requirements-dev.txt
	touch $@

clean:
	rm -rf build .venv
