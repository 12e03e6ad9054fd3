# A thin front to Meson. Each target installs the Debian packages that it lacks.
BUILD ?= build
PREFIX ?= /usr/local
SANITIZED = $(BUILD)/sanitized
FUZZ_S ?= 3

.PHONY: all demo check test unit fuzz e2e soak test-kernel cross package lint format bench install clean
.PHONY: image test-cluster reference test-hosts test-whole

all: $(BUILD)/build.ninja
	@ninja -C $(BUILD) programs

$(BUILD)/build.ninja:
	@scripts/install-packages build
	meson setup $(BUILD) --prefix $(PREFIX)

demo: all
	@scripts/install-packages demo
	@examples/analysis/demo $(BUILD)/motte
	@examples/api/demo $(BUILD)/motte
	@examples/live-data/demo $(BUILD)/motte

# The quick tier: one end-to-end file for each of the main promises.
QUICK_TESTS = structure docs process visibility fail_closed network secrets control transaction record

check: all unit
	@scripts/install-packages check
	AS=ordinary tests/run-e2e $(BUILD) $(QUICK_TESTS:%=test_%.py)

test: unit fuzz e2e

# By clang, which has libFuzzer. Only the tests are built there.
$(SANITIZED)/build.ninja:
	@scripts/install-packages build unit
	CC=clang meson setup $(SANITIZED) >/dev/null

unit: $(SANITIZED)/build.ninja
	meson test -C $(SANITIZED) --print-errorlogs

fuzz: $(SANITIZED)/build.ninja
	@ninja -C $(SANITIZED) fuzzers
	/usr/bin/python3 -B tests/fuzz/run.py $(SANITIZED) $(FUZZ_S) $(TARGETS)

e2e: all
	@scripts/install-packages check e2e
	@# The compiler for the wasm probe may have only just come.
	@test -e $(BUILD)/motte-probe.wasm || meson setup --reconfigure $(BUILD) >/dev/null
	@ninja -C $(BUILD) programs
	@scripts/install-agents $(BUILD)/agents
	@scripts/install-clients $(BUILD)/clients
	@scripts/install-applications $(BUILD)/runtimes
	@scripts/install-git $(BUILD)/runtimes
	@scripts/install-wasmer $(BUILD)/runtimes
	@scripts/install-microvm $(BUILD)/runtimes
	@scripts/install-vm $(BUILD)/runtimes
	@scripts/install-debian-root $(BUILD)/runtimes
	tests/run-e2e $(BUILD) $(TESTS)

test-whole:
	WHOLE=1 $(MAKE) e2e

soak: all
	@scripts/install-packages check e2e soak
	@scripts/install-package-managers $(BUILD)/runtimes
	@scripts/install-git $(BUILD)/runtimes
	@scripts/install-agents $(BUILD)/agents
	@scripts/install-debian-root $(BUILD)/runtimes
	@scripts/install-microvm $(BUILD)/runtimes
	@scripts/install-clients $(BUILD)/clients
	@scripts/install-applications $(BUILD)/runtimes
	@scripts/install-s3 $(BUILD)/runtimes
	SOAK=1 tests/run-e2e $(BUILD) test_faults.py test_apply_property.py test_sync_property.py \
	    test_all_day.py test_root.py test_root_packages.py \
	    test_http2_clients.py test_inspection.py test_meaning.py test_push.py test_trust.py \
	    test_aws.py test_aws_clients.py test_code_interpreter.py test_mcp_cells.py test_pause.py \
	    test_open_files.py test_rename.py $(notdir $(wildcard tests/e2e/test_serve_*.py)) \
	    test_scratch.py test_caches.py test_console.py test_console_page.py test_route.py \
	    $(notdir $(wildcard tests/e2e/test_browser*.py)) test_nested.py test_pull.py test_kernels.py \
	    test_trust_layouts.py $(notdir $(wildcard tests/e2e/test_desktop*.py)) $(TESTS)

cross:
	@scripts/install-packages build cross
	packaging/cross $(BUILD)/arm64

package:
	@scripts/install-packages build package
	packaging/make-deb $(BUILD)/package

test-kernel: all
	tests/kernel/run $(BUILD) $(TESTS)

test-hosts: all
	tests/hosts/run $(BUILD) $(PARTS)

# PACKAGES adds Debian packages to the image, and MICROVM=1 adds QEMU and a kernel.
image: all
	@scripts/install-packages image
	packaging/image/make-system $(BUILD) $(BUILD)/system.tar
	packaging/image/make-archive $(BUILD) $(BUILD)/system.tar $(BUILD)/motte-image.tar

test-cluster: all
	tests/cluster/run $(BUILD) $(TESTS)

lint: $(SANITIZED)/build.ninja
	@scripts/install-packages lint
	@ninja -C $(SANITIZED) build.ninja >/dev/null
	scripts/lint $(SANITIZED)

format:
	find src tests -name '*.[ch]' -exec clang-format -i {} +

reference: all
	scripts/generate-reference $(BUILD)/motte docs/reference
	$(BUILD)/motte check --schema > schema/policy.schema.json

bench: all
	@scripts/install-packages bench
ifneq ($(PARTS),headline)
	@scripts/install-peers $(BUILD)/runtimes
	@scripts/install-wasmer $(BUILD)/runtimes
	@scripts/install-microvm $(BUILD)/runtimes
	@scripts/install-debian-root $(BUILD)/runtimes
endif
	/usr/bin/python3 bench/bench.py $(BUILD)/motte $(PARTS)

install: $(BUILD)/build.ninja
	meson configure $(BUILD) --prefix $(PREFIX)
	ninja -C $(BUILD) programs
	meson install -C $(BUILD) --no-rebuild

clean:
	rm -rf $(BUILD)
