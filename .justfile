# List the recipes
default:
    @just --list

# Run the tests that need no outside program
test:
    cargo test --workspace

# Format the Rust and Python code
format:
    cargo fmt --all
    ruff format tests examples

# Run clippy on all code, with warnings denied
lint:
    cargo clippy --workspace --all-targets -- -D warnings

# Check the JavaScript with ESLint and tsc, which `ci` installs
lint-js:
    tests/browser/lint/run

# Install the outside programs and run every check
ci:
    .ci/run

# Measure put beside Kubo and ipwb (see docs/design/performance.md)
bench-put work="target/bench":
    cargo build --release
    tests/bench/put.py target/release/warchain {{work}}

# Measure compare, duplicates and seen (see docs/design/performance.md)
bench-changes work="target/bench":
    cargo build --release
    tests/bench/changes.py target/release/warchain {{work}}

# Measure pinning beside Kubo to Kubo (see docs/design/performance.md)
bench-exchange work="target/bench":
    cargo build --release
    tests/bench/exchange.py target/release/warchain {{work}}

# Measure a chain of 1, 4 and 10 validators (see docs/design/performance.md)
bench-chain work="target/bench":
    cargo build --release
    tests/bench/chain.py target/release/warchain {{work}}

# Measure how soon a halted chain commits again (see docs/design/performance.md)
bench-halt work="target/bench":
    cargo build --release
    tests/bench/halt.py target/release/warchain {{work}}

# Measure replay beside pywb, and hints (see docs/design/performance.md)
bench-replay work="target/bench":
    cargo build --release
    tests/bench/replay.py target/release/warchain {{work}}

# Measure answers beside slow, idle and abandoned clients (see docs/design/performance.md)
bench-load work="target/bench":
    cargo build --release
    tests/bench/load.py target/release/warchain {{work}}

# Measure copies, audits, repair and rules (see docs/design/performance.md)
bench-preserve work="target/bench":
    cargo build --release
    tests/bench/preserve.py target/release/warchain {{work}}

# Measure the crawler beside wget (see docs/design/performance.md)
bench-crawl work="target/bench":
    cargo build --release
    tests/bench/crawl.py target/release/warchain {{work}}

# Measure site snapshots beside pg_dump and tar (see docs/design/performance.md)
bench-sites work="target/bench":
    cargo build --release
    tests/databases.sh tests/bench/sites.py target/release/warchain {{work}}

# Repeat the published experiments on a million articles (see docs/design/performance.md)
bench-paper work="target/bench":
    cargo build --release
    tests/bench/paper.py target/release/warchain {{work}}

# Watch a busy server's memory and open files for an hour (see docs/design/performance.md)
soak work="target/bench":
    cargo build --release
    tests/bench/soak.py target/release/warchain {{work}}

# Fuzz one parser; needs cargo-fuzz (see docs/development.md)
fuzz target seconds="300":
    cargo build
    tests/fuzz/seeds.sh target/debug/warchain
    cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none --codegen-units 16 {{target}} -- -max_total_time={{seconds}} -max_len=32768 -timeout=20

# Measure the extractor beside resiliparse (see docs/reference/formats/extraction.md)
bench-extraction:
    cargo build --release --example extract
    tests/bench/extraction.py target/release/examples/extract
