#!/usr/bin/env bash
# Installs warchain outside the checkout, from the last commit and from its packages, and has each do its main job.
# They are debug builds in the checkout's target folder, so that no dependency is built again.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$project/target}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

does_its_job() {
  local warchain=("$1/bin/warchain" --repo "$1/repository" --quiet)
  "${warchain[@]}" put "$2" --collection sample >"$1/stored"
  capture=$("${warchain[@]}" ls sample | awk '$3 == 200 && !found++ { print $1 }')
  "${warchain[@]}" get "$capture" -o "$1/page"
  "${warchain[@]}" proof "$capture" -o "$1/proof"
  "${warchain[@]}" verify --proof "$1/proof" --file "$1/page" --chain "$(awk '$1 == "chain" { print $2 }' "$1/stored")"
}

cargo install --quiet --debug --locked --git "file://$project" --rev "$(git -C "$project" rev-parse HEAD)" \
  --root from-git warchain
does_its_job from-git "$project/examples/sample.warc"

cargo package --quiet --workspace --no-verify --allow-dirty --manifest-path "$project/Cargo.toml"
for package in "$CARGO_TARGET_DIR"/package/warchain-*.crate; do tar xmf "$package"; done
# The command's package asks a registry for the other crates, which are here instead.
for part in warchain-[a-z]*; do echo "patch.crates-io.${part%-*}.path = '$work/$part'"; done >parts.toml
cargo install --quiet --debug --locked --path warchain-[0-9]* --root from-package --config parts.toml
does_its_job from-package warchain-[0-9]*/examples/sample.warc
