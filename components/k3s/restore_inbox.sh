# shellcheck shell=bash
# Makes a private folder for the snapshot, which is copied without sudo.
set -euo pipefail
: "${INBOX:?}" "${OWNER:?}"

rm -rf "$INBOX"
install -d -m 700 -o "$OWNER" "$INBOX"
