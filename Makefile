# Entry points. Each one first installs the system packages that it lacks (tools/setup).

PROGRAMS := $(or $(CARGO_TARGET_DIR),target)/release
CONTROL := $(or $(CARGO_TARGET_DIR),target)/control
# Cargo builds as the user and runs the result as root, which tracing needs.
AS_ROOT := --config 'target."cfg(unix)".runner = ["$(CURDIR)/tools/as-root"]'

.PHONY: build demo test bench conformance lint

build:
	@tools/setup build
	cargo build --release --locked

demo: build
	@tools/demo $(PROGRAMS)

# `make test ONLY=coroutine` runs the tests whose names contain that word.
test: build
	@tools/setup test
	cargo build --release --locked --examples
	cargo $(AS_ROOT) test --locked --workspace --no-fail-fast -- $(ONLY)

# `make bench ONLY="awfy startup"` runs those groups; ONLY=--list names them all.
bench: build
	@tools/setup bench
	cargo build --release --locked -p vmlua --no-default-features --target-dir $(CONTROL)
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
