# shellcheck shell=bash
# Runs on the operator's machine, which may have bash 3 and no jq.
set -euo pipefail
: "${ENDPOINT:?}" "${TOKEN:?}" "${INSECURE:?}" "${HOST:?}" "${VM_ID:?}" "${TIMEOUT:?}"

# api METHOD PATH [CURL ARGUMENT...]. The token goes in on standard input, to stay out of the process list.
# Over HTTP/2, as behind a proxy, some curls take an answer that overtakes the request's body for an error.
api() {
  {
    printf 'header = "Authorization: PVEAPIToken=%s"\n' "$TOKEN"
    [[ $INSECURE == false ]] || echo insecure
  } | curl -fsS --http1.1 --max-time 30 --config - -X "$1" "${@:3}" "$ENDPOINT/api2/json/nodes/$HOST/$2"
}

is() { [[ $(api GET "qemu/$VM_ID/status/current") =~ \"status\"\ *:\ *\"$1\" ]]; }

task_ended() {
  outcome=$(api GET "tasks/$1/status") && [[ $outcome == *'"exitstatus"'* ]]
}

# power ACTION STATE [CURL ARGUMENT...]
power() {
  local answer outcome=
  answer=$(api POST "qemu/$VM_ID/status/$1" "${@:3}") ||
    fail "cannot $1 VM $VM_ID; if Proxmox answered 403, the token needs VM.PowerMgmt"
  [[ $answer =~ (UPID:[^\"]+) ]] || fail "Proxmox started no task to $1 VM $VM_ID: $answer"
  within $((TIMEOUT + 30)) task_ended "${BASH_REMATCH[1]}" || fail "Proxmox's task to $1 VM $VM_ID did not end in ${TIMEOUT}s"
  within 10 is "$2" || fail "VM $VM_ID is not $2. Proxmox says: $outcome"
}

config=$(api GET "qemu/$VM_ID/pending") || fail "cannot read VM $VM_ID from $ENDPOINT; check proxmox.endpoint and proxmox.insecure"
if [[ $config =~ \"(pending|delete)\"\ *: ]]; then
  say "restarting VM $VM_ID to apply its new size"
  is stopped || power shutdown stopped --data "forceStop=1&timeout=$TIMEOUT"
fi
is running || power start running --data ''
