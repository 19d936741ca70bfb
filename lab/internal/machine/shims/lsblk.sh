#!/bin/bash
# Shim: a disk is a file with a MiB for each GiB, and has no partitions.
set -euo pipefail

device=${*: -1}
[[ -f $device ]] || { echo "lsblk: $device: not a block device" >&2; exit 32; }
case "${*:1:$#-1}" in
  '-bdn -o SIZE') echo $(($(stat -L -c %s "$device") << 10)) ;;
  '-nrps -o NAME') realpath "$device" ;;
  *) echo "lsblk: the lab does not know $*" >&2; exit 1 ;;
esac
