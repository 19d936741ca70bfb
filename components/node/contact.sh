# shellcheck shell=bash
# Makes sure that an existing machine may become a node, and prints its host key. It follows obstacle.sh.
set -euo pipefail
: "${NAME:?}"

found=$(obstacle)
[[ -z $found ]] || fail "$NAME $found"
cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub
