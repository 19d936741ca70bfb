# shellcheck shell=bash
# Has Velero restore the claims, and waits until each is bound to its data.
set -euo pipefail
: "${RESTORE:?}" "${CLAIMS:?}" "${VOLUMES_TIMEOUT:?}" "${DRAIN_TIMEOUT:?}"

name=$(jq -r .metadata.name <<<"$RESTORE")
# A try whose answer was lost may have made it.
create() { kc create -f - <<<"$RESTORE" || kc -n velero get restores.velero.io "$name"; }
within 60 create >/dev/null

ended() {
  status=$(kc -n velero get restores.velero.io "$name" -o json | jq '.status // {}') &&
    [[ $(jq -r .phase <<<"$status") =~ ^(Completed|Failed|PartiallyFailed|FailedValidation)$ ]]
}

# Velero keeps most of its reasons in the bucket, and a volume's on its DataDownload.
reasons() {
  jq -r '.failureReason, .validationErrors[]? | values | "  " + .' <<<"$status"
  kc -n velero get datadownloads.velero.io -l "velero.io/restore-name=$name" -o json | jq -r '.items[] | select(.status.phase != "Completed")
    | "  \(.spec.targetVolume.namespace)/\(.spec.targetVolume.pvc): \(.status.message // .status.phase)"'
  echo "For more: velero restore describe $name --details"
}

status='{}'
within "$VOLUMES_TIMEOUT" ended || fail "the restore has not ended after ${VOLUMES_TIMEOUT}s; raise timeouts.volumes.
$(reasons)"
phase=$(jq -r .phase <<<"$status")
[[ $phase == Completed ]] || fail "the restore ended as $phase.
$(reasons)"

bound() { [[ $(kc -n "${1%/*}" get persistentvolumeclaim "${1#*/}" -o 'jsonpath={.status.phase}' 2>/dev/null) == Bound ]]; }

for claim in $CLAIMS; do
  within "$DRAIN_TIMEOUT" bound "$claim" || fail "the restore completed, but the claim $claim has no volume after ${DRAIN_TIMEOUT}s.
$(reasons)"
done
