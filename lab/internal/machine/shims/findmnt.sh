#!/bin/bash
# Shim: the root is a folder in memory, which stands for the contents of the system disk.
set -euo pipefail

[[ $* == '-nv -o SOURCE,FSTYPE /' ]] || exec /bin/findmnt "$@"
echo '/dev/sda tmpfs'
