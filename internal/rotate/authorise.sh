# shellcheck shell=bash
# Lets the new key log in beside the old. Both are recorded first, so that a later
# rotation revokes whichever an interrupted one leaves behind.
set -euo pipefail
: "${OWNER:?}" "${OLD:?}" "${NEW:?}" "${RECORD:?}"

printf '%s\n' "$OLD" "$NEW" >>"$RECORD"
keys=$(getent passwd "$OWNER" | cut -d: -f6)/.ssh/authorized_keys
[[ -z $(tail -c 1 "$keys") ]] || echo >>"$keys"
grep -qxF "$NEW" "$keys" || printf '%s\n' "$NEW" >>"$keys"
