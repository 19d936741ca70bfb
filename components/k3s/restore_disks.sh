# shellcheck shell=bash
# shellcheck disable=SC2154 # the prelude sets said
# Tells Longhorn that the disks of replaced machines are gone. Once a node has no
# disks, Longhorn takes its blank ones from the annotation, and rebuilds replicas there.
set -euo pipefail
: "${STALE?}" "${JOIN_TIMEOUT:?}"

if [[ -z $STALE ]] || ! has_longhorn; then exit 0; fi

# edit NODE FILTER patches the node with what the jq filter makes of its spec.
edit() {
  local spec
  spec=$(longhorn get nodes.longhorn.io "$1" -o json | jq -c "{spec: (.spec | $2)}") &&
    longhorn patch nodes.longhorn.io "$1" --type merge -p "$spec"
}

# Longhorn drops a disk only when it takes no new replicas and has none left.
forget_disks() {
  local known
  known=$(longhorn get nodes.longhorn.io "$1" --ignore-not-found -o name) || return 1
  [[ -n $known ]] || return 0
  edit "$1" '{disks: (.disks // {} | map_values({allowScheduling: false}))}' &&
    longhorn delete replicas.longhorn.io -l "longhornnode=$1" --wait=false &&
    edit "$1" '{disks: (.disks // {} | map_values(null))}' || return 1
  [[ -n $(node_json "$1") ]] || { edit "$1" '{allowScheduling: false}' && longhorn delete nodes.longhorn.io "$1" --wait=false; }
}

# Not a failure: the control plane is back, and an unfinished restore would block every update.
for name in $STALE; do
  within "$JOIN_TIMEOUT" quietly forget_disks "$name" || say "Longhorn still lists the old disks of $name; delete them and their replicas in its UI. It says: $said"
done
