#!/bin/bash
# Shim: lists QEMU's own display, and an Intel GPU if a PCI device is passed through.
set -euo pipefail

[ "$*" = -n ] || { echo "lspci: the lab knows only -n" >&2; exit 1; }
echo "00:02.0 0300: 1234:1111 (rev 02)"
! grep -q /dev/dri /run/hardware.json || echo "00:10.0 0300: 8086:46d1"
