# shellcheck shell=bash
# An update that was killed while installing leaves a Helm record that state does
# not know, and Helm will not reuse its name. With the record gone, the next
# install takes over the objects as they are; no pod is stopped.
set -euo pipefail
: "${RELEASE:?}" "${NAMESPACE:?}"

kc -n "$NAMESPACE" delete secret -l "owner=helm,name=$RELEASE" --ignore-not-found >/dev/null
