# shellcheck shell=bash
# shellcheck disable=SC2154 # the prelude sets said
# Raises the replica count of existing volumes to that of their storage class in $COUNTS. It lowers none.
set -euo pipefail
: "${COUNTS:?}" "${JOIN_TIMEOUT:?}"

# Longhorn refuses a second replica of a strict-local volume.
raise() {
  local short volume count
  short=$(longhorn get persistentvolumes,volumes.longhorn.io -o json | jq -r --argjson counts "$COUNTS" '.items
    | (map(.spec | select(.csi.driver == "driver.longhorn.io") | {(.csi.volumeHandle): $counts[.storageClassName // ""]}) | add) as $wanted
    | .[] | select(.kind == "Volume" and .spec.dataLocality != "strict-local" and .spec.numberOfReplicas < ($wanted[.metadata.name] // 0))
    | "\(.metadata.name) \($wanted[.metadata.name])"') || return 1
  while read -r volume count; do
    [[ -z $volume ]] || longhorn patch volumes.longhorn.io "$volume" --type merge -p "{\"spec\":{\"numberOfReplicas\":$count}}" || return 1
  done <<<"$short"
}

! has_longhorn || within "$JOIN_TIMEOUT" quietly raise ||
  fail "cannot raise the replica count of existing volumes. Check the pods in longhorn-system, then run pulumi up again. kubectl says: $said"
