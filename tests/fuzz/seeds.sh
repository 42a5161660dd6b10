#!/usr/bin/env bash
# Makes each target's first inputs from the project's own samples: seeds.sh WARCHAIN
set -euo pipefail
warchain=$(realpath "$1")
project=$(cd "$(dirname "$0")/../.." && pwd)
corpus=$project/tests/fuzz/corpus
mkdir -p "$corpus"/{warc,http,bitswap,proof,site_xml,car,pack}
cp "$project/Cargo.lock" "$project/tests/fuzz/"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
python3 -m zipfile -e "$project/tests/released/format-1.zip" .

cp ./*.proof chain.checkpoint "$corpus/proof"
cp site.xml "$corpus/site_xml"
cp repo/packs/* "$corpus/pack"
for pack in repo/packs/*; do zstd -qdc <"$pack" >"$corpus/pack/$(basename "$pack").plain"; done
cp news.car "$corpus/car"
folder=$("$warchain" --repo new add "$project/examples/deploy" | awk '$1 == "root" { print $2 }')
"$warchain" --repo new export "$folder" --format car -o "$corpus/car/folder.car"

cp "$project"/examples/*.warc "$corpus/warc"
gzip <"$project/examples/sample.warc" >"$corpus/warc/gzip"
zstd -q <"$project/examples/sample.warc" >"$corpus/warc/zstd"
printf 'http://a.example/ 192.0.2.1 20010203040506 text/plain 21\nHTTP/1.0 200 OK\r\n\r\nhi\n' >"$corpus/warc/arc"

head='HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n'
{ printf "$head\r\n" && cat page.html; } >"$corpus/http/plain"
{ printf "${head}Content-Encoding: gzip\r\n\r\n" && gzip <page.html; } >"$corpus/http/gzip"
{ printf "${head}Content-Encoding: zstd\r\n\r\n" && zstd -q <page.html; } >"$corpus/http/zstd"
printf "${head}Content-Encoding: br\r\nContent-Length: 6\r\n\r\n\x8b\x00\x80hi\x03" >"$corpus/http/brotli"
printf "${head}Transfer-Encoding: chunked\r\n\r\n2;x\r\nhi\r\n0\r\nA: b\r\n\r\n" >"$corpus/http/chunked"

printf '\x0a\x0a\x0a\x08\x0a\x04\x01\x55\x00\x00\x10\x01\x1a\x0a\x0a\x04\x01\x55\x12\x20\x12\x02hi' >"$corpus/bitswap/message"
