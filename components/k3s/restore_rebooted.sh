# shellcheck shell=bash
# Confirms that the node has rebooted since k3s stopped. A boot empties /run.
set -euo pipefail

[[ ! -e /run/coldstart-reboot-pending ]] ||
  fail "$(uname -n) has not rebooted, so its old containers may still run. Reboot it, then run the restore again"
