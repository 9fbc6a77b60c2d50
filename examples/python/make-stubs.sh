#!/bin/sh
# Generates the Python stubs into the folder that is given. Run it in a clone, after `npm install`.
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."

# Debian's protoc is too old to parse `optional` fields, so it is given what buf has parsed.
node_modules/.bin/buf build proto --as-file-descriptor-set -o "$out/descriptors.binpb"
cd proto
"${PYTHON:-python3}" -c 'import sys; from grpc_tools import protoc; sys.exit(protoc.main(sys.argv))' \
  --descriptor_set_in="$out/descriptors.binpb" --python_out="$out" --grpc_python_out="$out" runnel/v1/*.proto
