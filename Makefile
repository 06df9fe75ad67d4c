# Entry points. Each one first installs the system packages that it lacks (tools/setup).

TARGET := $(or $(CARGO_TARGET_DIR),target)
PROGRAMS := $(TARGET)/release
CONTROL := $(TARGET)/control
# Cargo builds as the user and runs the result as root, which tracing needs.
AS_ROOT := --config 'target."cfg(unix)".runner = ["$(CURDIR)/tools/as-root"]'
ON_OLD_KERNEL := --config 'target."cfg(unix)".runner = ["$(CURDIR)/tools/old-kernel/test"]'

.PHONY: build checked control demo dist test test-install test-old-kernel bench conformance lint

build:
	@tools/setup build
	cargo build --release --locked
	@tools/link-library $(PROGRAMS)

# vmlua with debug assertions, the plain dispatch loop, and requests to Valgrind's memcheck.
checked:
	@tools/setup test
	cargo build --profile checked --locked -p vmlua --features memcheck

# vmlua without probes, which their cost is measured against.
control:
	@tools/setup build
	cargo build --release --locked -p vmlua --no-default-features --target-dir $(CONTROL)

demo: build
	@tools/demo $(PROGRAMS)

# A tarball and a .deb, in target/dist.
dist: build
	@tools/dist $(PROGRAMS) $(TARGET)/dist

# `make test ONLY=coroutine` runs the tests whose names contain that word.
test: dist checked control
	@tools/setup test
	cargo build --release --locked --examples
	cargo $(AS_ROOT) test --locked --workspace --no-fail-fast -- $(ONLY)

# Installs the last commit with `cargo install --git`, and then the packaged crates, and tests each.
test-install:
	@tools/setup test
	@tools/test-install $(TARGET)/install $(ONLY)

# The tracing tests on Linux 6.1, under QEMU.
test-old-kernel: build
	@tools/setup old-kernel
	cargo build --release --locked --examples
	cargo $(ON_OLD_KERNEL) test --locked --workspace --test tracing -- $(ONLY)

# `make bench ONLY="awfy startup"` runs those groups; ONLY=--list names them all.
bench: build control
	@tools/setup bench
	cargo $(AS_ROOT) run --locked -p vmtrace-tests --bin bench -- $(ONLY)

# Needs LUA_TESTS_DIR: the folder testes/ of Lua 5.4.8.
conformance: build
	@tools/setup test
	@tools/conformance $(PROGRAMS)

lint:
	@tools/setup lint
	cargo fmt --all --check
	cargo check --locked --workspace
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked -p vmlua --no-default-features --all-targets -- -D warnings
	git grep -lE '^#!.*[/ ](ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs shellcheck
