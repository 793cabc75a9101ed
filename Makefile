BIN := .venv/bin
READY := .venv/.ready
DEMO_READY := .venv/.ready-for-demo

# These reach the command as typed, through the environment: no quote or $ in them is special.
export DEMO_PHOTOS := $(value PHOTOS)
export DEMO_QUERY := $(value QUERY)
unexport PHOTOS QUERY

ARM_TOOLS := $(shell command -v qemu-aarch64 >/dev/null && command -v arm-none-eabi-gcc >/dev/null \
	&& command -v qemu-system-arm >/dev/null && command -v aarch64-linux-gnu-g++)
BROWSER_FOUND := $(shell command -v chromium || command -v chromium-browser || command -v google-chrome)
VULKAN_FOUND := $(wildcard /usr/share/vulkan/icd.d/* /etc/vulkan/icd.d/*)
BROKER_FOUND := $(shell command -v mosquitto || ls /usr/sbin/mosquitto 2>/dev/null)
LEFT_OUT := $(strip $(if $(BROKER_FOUND),,broker) \
	$(if $(ARM_TOOLS),,emulated) $(if $(BROWSER_FOUND),,browser) \
	$(if $(VULKAN_FOUND),,vulkan) $(if $(shell command -v cmake),,native))

.PHONY: demo test test-notebooks test-release weights app lab book bench lint env lock

demo: $(DEMO_READY)
	@$(BIN)/cookbook run 00_quickstart \
		$${DEMO_PHOTOS:+-p photos "$$DEMO_PHOTOS"} $${DEMO_QUERY:+-p query "$$DEMO_QUERY"}

TESTS := test test-notebooks test-release
test: MARKED = not (notebook or pretrained or slow or release)
test-notebooks: MARKED = (notebook or pretrained or slow) and not release
test-release: MARKED = release

# Each core has a worker, so further threads would only spin and wait for each other.
$(TESTS): export OMP_NUM_THREADS = 1
$(TESTS): export OMP_WAIT_POLICY = passive
# The tests start Python a thousand times. None should compile its imports or look for plugins.
$(TESTS): export PYTHONDONTWRITEBYTECODE =
$(TESTS): export PYDANTIC_DISABLE_PLUGINS = __all__
# Large pages, because models fill and free gigabytes.
$(TESTS): export GLIBC_TUNABLES = glibc.malloc.hugetlb=1
$(TESTS): export COOKBOOK_WEIGHTS ?= $(CURDIR)/out/weights
$(TESTS): env
test-notebooks test-release: weights
$(TESTS):
ifneq ($(LEFT_OUT),)
	@echo "Leaving out the tests marked: $(LEFT_OUT). docs/development.md says what they need."
endif
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal \
		-m "$(MARKED)$(foreach marker,$(LEFT_OUT), and not $(marker))"

weights: env
	@$(BIN)/python -m tools.weights

app: $(DEMO_READY)
	@$(BIN)/python -m cookbook.lab.app out/app

lab: env
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab --LabApp.app_settings_dir="$(CURDIR)/tools/lab" \
		--LabApp.default_url=/lab/tree/notebooks/00_quickstart.ipynb \
		$$([ "$$(id -u)" != 0 ] || echo --allow-root)

book: env
	@$(BIN)/python -m tools.book $(if $(SMALL),--small)

bench: env
	@$(BIN)/python -m tools.figures $(ONLY) $(if $(UPDATE),--update)

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m tools.lint_notebooks
	$(BIN)/mypy
	$(BIN)/lint-imports

env: $(READY)

RECIPE := environment.yml constraints.txt pyproject.toml setup.py scripts/setup-env.sh \
	$(wildcard cookbook/vectors/*kernels/* cookbook/micro/firmware/* cookbook/micro/host/*)

$(READY): $(RECIPE)
	@sh scripts/setup-env.sh dev
	@touch $@ $(DEMO_READY)

$(DEMO_READY): $(RECIPE)
	@sh scripts/setup-env.sh quickstart
	@touch $@

# Adds pins for new dependencies and keeps the rest. Delete a line to let that package move.
lock:
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --no-header --output-file constraints.txt
