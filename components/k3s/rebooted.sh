# shellcheck shell=bash
# Confirms that the node is back from the reboot that the step before asked for, if it did. A boot empties /run.
set -euo pipefail

[[ ! -e /run/coldstart-reboot-pending ]] ||
  fail "$(uname -n) was told to reboot, and has not. Reboot it, then run the same command again"
