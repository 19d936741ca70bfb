# shellcheck shell=bash
# Takes the snapshot in, if it is the one that was verified on the operator's machine.
set -euo pipefail
: "${INBOX:?}" "${SNAPSHOT:?}" "${SHA256:?}"

install -D -m 600 "$INBOX/snapshot" "$SNAPSHOT"
rm -rf "$INBOX"
got=$(sha256sum "$SNAPSHOT" | cut -d' ' -f1)
[[ $got == "$SHA256" ]] || fail "the snapshot reached $(uname -n) with SHA-256 $got, not $SHA256. Nothing was stopped; check the free space there and try again"
