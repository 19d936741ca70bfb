# shellcheck shell=bash
# Puts a node whose departure was begun and called off back to work. The node itself may be down.
set -euo pipefail
: "${NODE:?}" "${JOIN_TIMEOUT:?}"

reinstate() { withdraw_removal "$NODE" && uncordon "$NODE" && { ! has_longhorn || undo_eviction "$NODE"; }; }

within "$JOIN_TIMEOUT" reinstate ||
  fail "$NODE may still be cordoned or evicting, because the API or Longhorn does not answer on $(uname -n). Run pulumi up again when they do"
