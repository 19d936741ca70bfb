# shellcheck shell=bash
# Waits until Velero knows the backup. An earlier cluster's folder is opened
# read-only, so that Velero can neither expire nor add to what is there.
set -euo pipefail
: "${BACKUP:?}" "${FOLDER:?}" "${LOCATION:?}" "${TIER_TIMEOUT:?}"

velero() { kc -n velero "$@"; }

installed() { own=$(velero get backupstoragelocations.velero.io default -o json 2>/dev/null); }

known() { velero get backups.velero.io "$BACKUP" >/dev/null 2>&1; }

open_folder() {
  jq --arg name "$LOCATION" --arg folder "$FOLDER" '{apiVersion, kind, metadata: {name: $name},
    spec: (.spec | .default = false | .accessMode = "ReadOnly" | .objectStorage.prefix = $folder)}' <<<"$own" |
    velero apply --server-side --force-conflicts --field-manager=coldstart -f - >/dev/null
}

own=
within "$TIER_TIMEOUT" installed || fail "Velero is not installed after ${TIER_TIMEOUT}s; see: flux get kustomization velero"
if [[ $(jq -r .spec.objectStorage.prefix <<<"$own") == "$FOLDER" ]]; then
  LOCATION=default
else
  within 60 open_folder
fi
within "$TIER_TIMEOUT" known || fail "Velero has not found $BACKUP after ${TIER_TIMEOUT}s. It says of the bucket: $(
  velero get backupstoragelocations.velero.io "$LOCATION" -o json | jq -r '[.status.phase, .status.message | values] | join(": ")'
)"

# A second restore would delete the claims that the first is still filling.
running=$(within 60 velero get restores.velero.io -o json | jq -r '[.items[]
  | select(.status.phase // "" | IN("Completed", "Failed", "PartiallyFailed", "FailedValidation") | not) | .metadata.name] | join(", ")')
[[ -z $running ]] || fail "Velero is still at work on the restore $running; wait for it to end"
