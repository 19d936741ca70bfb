# shellcheck shell=bash
# Prints "SIZE TIME NAME" for each snapshot on this server. It works while k3s is down.
set -euo pipefail
: "${FOLDER:?}"

for file in "$FOLDER"/*; do
  [[ ! -f $file || $file == *.part ]] || echo "$(stat -c '%s %Y' "$file") ${file##*/}"
done
