#!/usr/bin/env bash
# Runs one of the validators whose host names are the arguments. They find each other's keys in a folder that
# they share, where the first one writes the genesis file.
set -euo pipefail
founding=${FOUNDING:-/founding}
self=${VALIDATOR:-$HOSTNAME}

wait_for() { until [ -e "$founding/$1" ]; do sleep 0.2; done; }
field() { awk -v name="$1" '$1 == name { print $2; exit }' "$founding/$2.id"; }

warchain id >"$founding/$self.draft"
mv "$founding/$self.draft" "$founding/$self.id"

founders=() peers=()
for name in "$@"; do
  wait_for "$name.id"
  founders+=(--validator "$(field key "$name"):1:$name")
  [ "$name" = "$self" ] || peers+=(--peer "/dns4/$name/tcp/4737/p2p/$(field peer "$name")")
done
if [ "$self" = "$1" ] && [ ! -e "$founding/genesis.json" ]; then
  warchain genesis "${founders[@]}" -o "$founding/genesis.json"
fi
wait_for genesis.json
warchain join "$founding/genesis.json"
exec warchain serve --http 0.0.0.0:8470 --replay 0.0.0.0:8471 "${peers[@]}"
