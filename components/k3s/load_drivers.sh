# shellcheck shell=bash
# Reboots a drained or new node whose GPU has got its driver or firmware since it booted. It follows reboot.sh.
set -euo pipefail
: "${NODE:?}"

# The baseline leaves this file, and a boot empties /run.
[[ -e /run/coldstart-new-drivers ]] || exit 0
# Class 03 is a display controller, and these vendors are Intel and AMD. A passed device may be something else.
devices=$(lspci -n)
grep -qE ' 03..: (8086|1002):' <<<"$devices" || exit 0

say "rebooting $NODE, to load its GPU's driver and firmware"
reboot_afterwards
