# A thin front to Meson. Each target installs the Debian packages that it lacks.
BUILD ?= build
PREFIX ?= /usr/local

.PHONY: all demo test unit e2e test-kernel lint format bench install clean

all: $(BUILD)/build.ninja
	@ninja -C $(BUILD) programs

$(BUILD)/build.ninja:
	@scripts/install-packages build
	meson setup $(BUILD) --prefix $(PREFIX)

demo: all
	@scripts/install-packages demo
	@examples/analysis/demo $(BUILD)/motte
	@examples/api/demo $(BUILD)/motte

test: unit e2e

# Configured again when cmocka has only just come.
$(BUILD)/tests/unit/configured: | $(BUILD)/build.ninja
	@scripts/install-packages unit
	meson setup --reconfigure $(BUILD) >/dev/null
	@touch $@

unit: all $(BUILD)/tests/unit/configured
	meson test -C $(BUILD) --print-errorlogs

e2e: all
	@scripts/install-packages e2e
	@# The compiler for the wasm probe may have only just come.
	@test -e $(BUILD)/motte-probe.wasm || meson setup --reconfigure $(BUILD) >/dev/null
	@ninja -C $(BUILD) programs
	@scripts/install-agents $(BUILD)/agents
	@scripts/install-clients $(BUILD)/clients
	@scripts/install-wasmer $(BUILD)/runtimes
	@scripts/install-microvm $(BUILD)/runtimes
	tests/run-e2e $(BUILD) $(TESTS)

test-kernel: all
	tests/kernel/run $(BUILD) $(TESTS)

lint: all $(BUILD)/tests/unit/configured
	@scripts/install-packages lint
	scripts/lint $(BUILD)

format:
	find src tests -name '*.[ch]' -exec clang-format -i {} +

bench: all
	@scripts/install-packages bench
	@scripts/install-wasmer $(BUILD)/runtimes
	@scripts/install-microvm $(BUILD)/runtimes
	/usr/bin/python3 bench/bench.py $(BUILD)/motte $(PARTS)

install: $(BUILD)/build.ninja
	meson configure $(BUILD) --prefix $(PREFIX)
	ninja -C $(BUILD) programs
	meson install -C $(BUILD) --no-rebuild

clean:
	rm -rf $(BUILD)
