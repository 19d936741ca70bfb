#!/bin/bash
# The two commands of Velero's CLI that an owner practises with.
set -euo pipefail
api() { kubectl -n velero "$@"; }
case "$*" in
  'backup get') api get backups.velero.io -o custom-columns=NAME:.metadata.name,STATUS:.status.phase,CREATED:.status.startTimestamp ;;
  'backup create '*'--from-schedule velero-nightly --wait')
    name=${3/--from-schedule/velero-nightly-$(date -u +%Y%m%d%H%M%S)}
    spec=$(api get schedules.velero.io velero-nightly -o 'jsonpath={.spec.template}')
    api create -f - <<<"{\"apiVersion\": \"velero.io/v1\", \"kind\": \"Backup\", \"metadata\": {\"name\": \"$name\"}, \"spec\": $spec}"
    api wait "backups.velero.io/$name" --for='jsonpath={.status.completionTimestamp}' --timeout=5m >/dev/null
    api get "backups.velero.io/$name" -o 'jsonpath=Backup completed with status: {.status.phase}. {.status.failureReason}{"\n"}'
    ;;
  *) echo "the lab's velero has: backup get, and backup create [NAME] --from-schedule velero-nightly --wait" >&2 && exit 2 ;;
esac
