# shellcheck shell=bash
# Forgets the machines that the snapshot knew and that have since been replaced or removed, whose names would otherwise
# be refused. Prints those names. MACHINES has a line of NAME:INCARNATION:INVENTORY for each of today's.
set -euo pipefail
: "${SELF:?}" "${MACHINES:?}" "${JOIN_TIMEOUT:?}"

# The kubelet reports the machine's id. The incarnation also tells a machine that was only uninstalled and listed again,
# but a Node lacks that mark if it is older, or if it registered again by itself.
judge() {
  verdicts=$(kc get nodes -o json | jq -r --arg machines "$MACHINES" '
    ($machines | split("\n") | map(capture("^(?<name>[^:]+):(?<incarnation>[^:]*):(?<inventory>.+)")) | INDEX(.name)) as $today
    | .items[] | $today[.metadata.name] as $machine | .metadata.annotations["coldstart.dev/incarnation"] as $mark
    | .metadata.name + " " +
      if $machine == null or ($mark // $machine.incarnation) != $machine.incarnation then "gone"
      elif .status.nodeInfo.machineID // "" | IN("", ($machine.inventory | fromjson.machineID)) | not then "gone"
      elif $mark == null then "unmarked"
      else "same" end')
}

# forget NAME VERDICT. An unmarked machine keeps its Node, and k3s stores its password anew when it next starts.
# The password goes last: this server's own kubelet is waiting for that.
forget() {
  { [[ $1 == "$SELF" || $2 == unmarked ]] || kc delete node "$1" --ignore-not-found --timeout=15s; } >/dev/null 2>&1 &&
    kc -n kube-system delete secret "$1.node-password.k3s" --ignore-not-found >/dev/null 2>&1
}

verdicts=
within "$JOIN_TIMEOUT" judge || fail "cannot list the snapshot's nodes within ${JOIN_TIMEOUT}s"
while read -r name verdict; do
  [[ -n $name && $verdict != same ]] || continue
  within "$JOIN_TIMEOUT" forget "$name" "$verdict" </dev/null || fail "cannot delete the Node $name or its password within ${JOIN_TIMEOUT}s"
  if [[ $verdict == gone ]]; then
    say "forgot the snapshot's $name"
    echo "$name"
  fi
done <<<"$verdicts"
