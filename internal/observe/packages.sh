# shellcheck shell=bash
# Prints what a node's packages need, as JSON. It follows reboot.sh. It goes by apt's lists as they are, and installs nothing.
set -euo pipefail
: "${ROOT?}"

# Each line is: Inst NAME [INSTALLED] (CANDIDATE ARCHIVE, ARCHIVE [ARCHITECTURE])
security=$(apt-get -s -o Debug::NoLocking=1 --with-new-pkgs upgrade | awk '/^Inst .*\(.*-[Ss]ecurity/ { print $2 }')
jq -n --arg security "$security" --arg reboot "$(reboot_reason "$ROOT")" --argjson listed "$(stat -c %Y "$ROOT/var/lib/apt/lists")" \
  '{security: ($security | split("\n")), $reboot, listed: ($listed | todate)}'
