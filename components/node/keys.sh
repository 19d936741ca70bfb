# shellcheck shell=bash
# Makes KEYS the marked lines of an account's authorized_keys. Every other line stays as it is.
set -euo pipefail
: "${NAME:?}" "${OWNER:?}" "${KEYS?}" "${OWN:?}" "${MARK:?}"

file=$(realpath -e "$(getent passwd "$OWNER" | cut -d: -f6)/.ssh/authorized_keys") ||
  fail "$OWNER has no ~/.ssh/authorized_keys on $NAME; make that file, and see that sshd reads it"

cp -p "$file" "$file.new"
grep -av " $MARK\$" "$file" >"$file.new" || (($? == 1))
# A listed key that was made the stack's own by hand has only its marked line.
if grep -qxF "$OWN $MARK" "$file" && ! grep -qxF "$OWN" "$file.new"; then printf '%s\n' "$OWN" >>"$file.new"; fi
while read -r key; do
  [[ -z $key ]] || printf '%s %s\n' "$key" "$MARK"
done <<<"$KEYS" >>"$file.new"
sync "$file.new"
mv "$file.new" "$file"
