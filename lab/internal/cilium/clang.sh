#!/bin/bash
# The real clang, behind a cache in OBJECTS. Every agent compiles the same datapath at
# each boot, which takes longer than all the rest of its start.
set -euo pipefail
clang=/usr/lib/llvm-19/bin/clang
[[ " $* " == *" -o - "* ]] || exec "$clang" "$@"

key=$({ "$clang" --version && echo "${*##-I*}" && "$clang" "$@" -w -E -P; } | sha256sum)
object=${OBJECTS:?}/${key%% *}.o
exec 3>"$object.lock"
flock 3
if [[ ! -f $object ]]; then
  "$clang" "$@" >"$object.part"
  mv "$object.part" "$object"
fi
cat "$object"
