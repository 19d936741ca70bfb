# shellcheck shell=bash
# shellcheck disable=SC2154 # cluster.sh sets the lower-case variables
# Has Longhorn forget the disks that are gone, and take the blank ones in their place. By itself, it never uses a disk whose UUID
# has changed. MACHINES has a line of NAME:INCARNATION:INVENTORY each, and STALE names those that were replaced or removed.
set -euo pipefail
: "${MACHINES?}" "${STALE?}" "${RESTORING:?}" "${JOIN_TIMEOUT:?}"

if [[ -z $MACHINES ]] || ! has_longhorn; then exit 0; fi

# find_lost NODE INVENTORY sets `lost` to a line of "NAME UUID" for each disk that Longhorn knows and the machine does not have.
# An empty folder on a machine that was not replaced proves nothing, since its disk may only have failed to mount.
find_lost() {
  lost=$(longhorn get nodes.longhorn.io "$1" --ignore-not-found -o json | jq -r --argjson machine "$2" --arg stale "$STALE" '
    (.metadata.name | IN($stale | splits("\\s+"))) as $replaced | .status.diskStatus as $status
    | .spec.disks // {} | to_entries[] | $machine.disks[.value.path | rtrimstr("/")] as $found | ($status[.key].diskUUID // "") as $uuid
    | select($uuid != "" and $found.uuid != null and ($found.mounted or $replaced) and all($machine.disks[]; .uuid != $uuid))
    | "\(.key) \($uuid)"')
}

# forget_disk NODE NAME UUID. Longhorn drops only a disk that takes no new replicas, and keeps a volume's last healthy one.
forget_disk() {
  patch_storage "$1" ".spec.disks[\"$2\"] | select(.allowScheduling) | {spec: {disks: {\"$2\": {allowScheduling: false}}}}" &&
    longhorn delete replicas.longhorn.io -l "longhorndiskuuid=$3" --wait=false &&
    patch_storage "$1" "{spec: {disks: {\"$2\": null}}}"
}

# The list is made once, because a blank disk gets a UUID of its own as soon as it is added.
replace_disks() {
  local lost disk uuid
  said="the API does not answer"
  within "$query_timeout" find_lost "$@" || return 1
  [[ -n $lost ]] || return 0
  while read -r disk uuid; do
    say "the disk $disk of $1 is not the one that Longhorn knew, so its replicas are rebuilt"
    within "$JOIN_TIMEOUT" quietly forget_disk "$1" "$disk" "$uuid" || return 1
  done <<<"$lost"
  within "$JOIN_TIMEOUT" quietly add_disks "$1"
}

# A machine that the stack does not list and that has registered again is somebody's own.
forget_removed() { node=$(node_json "$1") && { [[ -n $node ]] || forget_storage "$1"; }; }

# A restore goes on: the control plane is back, and an unfinished restore would block every update.
give_up() {
  local problem="Longhorn still lists the old disks of $1. In its UI, delete the volumes that had their only copy there, then"
  $RESTORING || fail "$problem run pulumi up again. It says: $said"
  say "$problem those disks and their replicas. It says: $said"
}

while IFS=: read -r name _ found; do
  [[ -z $name ]] || replace_disks "$name" "$found" || give_up "$name"
done <<<"$MACHINES"
for name in $STALE; do
  grep -q "^$name:" <<<"$MACHINES" || within "$JOIN_TIMEOUT" quietly forget_removed "$name" || give_up "$name"
done
