# shellcheck shell=bash
# Removes every key that the stack has used but the new one. Other people's keys stay, and so do the listed ones.
set -euo pipefail
: "${OWNER:?}" "${NEW:?}" "${RECORD:?}" "${MARK:?}"

[[ -f $RECORD ]] || exit 0 # It joined after the rotation began, and has had no other key.
retired=$(grep -vxF "$NEW" "$RECORD") || exit 0
# cloud-init gives root the key too, with a command that only says to use the other account.
for user in "$OWNER" root; do
  keys=$(getent passwd "$user" | cut -d: -f6)/.ssh/authorized_keys
  [[ -f $keys ]] || continue
  cp -p "$keys" "$keys.new"
  grep -vF "$retired" "$keys" >"$keys.new" || (($? == 1))
  { grep -F "$retired" "$keys" | grep " $MARK\$" >>"$keys.new"; } || (($? == 1))
  mv "$keys.new" "$keys"
done
