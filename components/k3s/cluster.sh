# shellcheck shell=bash
# What the steps that run on a server know about etcd, nodes, Longhorn and the VIP. It follows etcd.sh.
# Bash turns errexit off inside conditions, so these functions check every query themselves.
set -euo pipefail
: "${JOIN_TIMEOUT:?}" "${DRAIN_TIMEOUT:?}" "${VOLUMES_TIMEOUT:?}"

# These annotations mark a cordon or an eviction as ours, so that one set by hand is left alone.
cordon_mark=coldstart.dev/cordoned
eviction_mark=coldstart.dev/allowed-scheduling

# How long a query is retried. The API pauses while etcd changes its leader.
query_timeout=$((JOIN_TIMEOUT < 30 ? JOIN_TIMEOUT : 30))

api_ready() { kc get --raw /readyz >/dev/null 2>&1; }

# steadily UNIT CHECK: CHECK passes twice, 15 s apart, and UNIT has not restarted in between. The kubelet and the controllers
# start after the API, and one that refuses a flag ends all of k3s. A server that comes and goes like that passes any single check.
steadily() {
  local first
  "$2" && first=$(invocation "$1") && sleep 15 && [[ $(invocation "$1") == "$first" ]] && "$2"
}

invocation() { systemctl show --property InvocationID --value "$1"; }

# node_json NAME prints nothing if there is no such node.
node_json() { kc get node "$1" --ignore-not-found -o json; }

is_ready() { jq -en 'any(inputs.status.conditions[]?; .type == "Ready" and .status == "True")' >/dev/null; }

node_ready() { node_json "$1" 2>/dev/null | is_ready; }

# member_lines prints "NODE ADDRESS voter|learner MEMBER-NAME" a line. A member that has never started is listed as $unnamed.
unnamed='(unnamed)'
member_lines() {
  etcd_members true | jq -r --arg unnamed "$unnamed" '.[]
    | [.node, .address, (if .learner then "learner" else "voter" end), .name] | map(if . == "" then $unnamed else . end) | join(" ")'
}

members='' node='' member_address='' member_kind='' member_name=''

# find_member NODE sets `members` to all of etcd's, and `member_*` to the node's line of them, or to nothing.
# shellcheck disable=SC2034 # read by the scripts
find_member() {
  members=$(member_lines) || return 1
  read -r _ member_address member_kind member_name <<<"$(awk -v node="$1" '$1 "" == node' <<<"$members")"
}

# look_up NODE also sets `node` to the Node, or to nothing. It succeeds only if both etcd and the API answer.
# shellcheck disable=SC2034 # read by the scripts
look_up() { find_member "$1" && node=$(node_json "$1"); }

member_healthy() { [[ $(curl -fsS --max-time 5 "http://$1:2381/health" 2>/dev/null) =~ \"health\":\ *\"true\" ]]; }

# member_running ADDRESS asks twice, since one answer may be lost. Even so, a member that fails it may be voting.
# No member is healthy during an election, so the second time is after this server's own has a leader.
member_running() {
  member_healthy "$1" && return 0
  sleep 1
  within "$query_timeout" member_healthy 127.0.0.1 || true
  member_healthy "$1"
}

# others_healthy NODE...: every etcd member but these is a healthy voter. Sets `down` to those that are not.
# Sets `majority` if the healthy ones keep the quorum by themselves, whatever the others do.
down='' majority=false
# shellcheck disable=SC2034 # read by the scripts
others_healthy() {
  local list name address kind voters=0 healthy=0
  down='' majority=false
  list=$(member_lines) || down="etcd on $(uname -n)"
  while read -r name address kind _; do
    [[ $kind != voter ]] || voters=$((voters + 1))
    [[ -z $name || " $* " == *" $name "* ]] && continue
    [[ $name != "$unnamed" ]] || name="the server that is joining at $address"
    if [[ $kind == voter ]] && member_healthy "$address"; then healthy=$((healthy + 1)); else down+="${down:+, }$name"; fi
  done <<<"$list"
  ((2 * healthy <= voters)) || majority=true
  [[ -z $down ]]
}

longhorn() { kc -n longhorn-system "$@"; }

find_longhorn() { longhorn_crd=$(kc get crd volumes.longhorn.io --ignore-not-found -o name); }

# has_longhorn ends the script if it cannot tell.
has_longhorn() {
  local longhorn_crd
  within "$query_timeout" find_longhorn ||
    fail "the API stopped answering on $(uname -n)${NODE:+ during the work on $NODE}. Run pulumi up again when it is back"
  [[ -n $longhorn_crd ]]
}

# No attached volume is short of a replica that it has room to rebuild. Sets `healing` to those that are.
volumes_settled() {
  healing=$(longhorn get volumes.longhorn.io -o json | jq -enr '[inputs.items
    | .[] | select(.status.robustness == "degraded" and all(.status.conditions[]?; .type != "Scheduled" or .status == "True"))
    | .metadata.name] | join(", ")') && [[ -z $healing ]]
}

wait_for_volumes() {
  local healing=
  has_longhorn || return 0
  within "$VOLUMES_TIMEOUT" volumes_settled ||
    fail "the update stopped${NODE:+ at $NODE}, because after ${VOLUMES_TIMEOUT}s these Longhorn volumes are still rebuilding: ${healing:-(Longhorn does not answer)}. Run pulumi up again when they are healthy, or raise timeouts.volumes"
}

# patch_object CLIENT KIND NAME MARK FILTER patches an object with what the jq filter makes of it, if anything. The filter has $mark.
patch_object() {
  local patch
  patch=$("$1" get "$2" "$3" --ignore-not-found -o json | jq -c --arg mark "$4" "$5") || return 1
  [[ -z $patch ]] || "$1" patch "$2" "$3" --type merge -p "$patch" >/dev/null
}

# patch_node NODE FILTER patches Kubernetes's Node, and patch_storage Longhorn's.
patch_node() { patch_object kc node "$1" "$cordon_mark" "$2"; }
patch_storage() { patch_object longhorn nodes.longhorn.io "$1" "$eviction_mark" "$2"; }

# add_disks NODE. Longhorn reads the Node's annotation only while it has no disks, so later ones are added to its own object.
add_disks() {
  local wanted
  wanted=$(node_json "$1" | jq -e '.metadata.annotations["node.longhorn.io/default-disks-config"] | fromjson') || return 1
  # shellcheck disable=SC2016 # jq's variables
  patch_storage "$1" "$wanted"' as $wanted | .spec.disks // {} | select(length > 0) | to_entries as $known
    | {spec: {disks: ($wanted | map(. as $disk | first(
        ($known[] | select((.value.path | rtrimstr("/")) == $disk.path)
          | {key, value: {tags: $disk.tags, storageReserved: ([.value, $disk] | map(.storageReserved // 0) | max)}}),
        {key: .name, value: (del(.name) + {diskType: "filesystem"})})) | from_entries)}}'
}

# forget_storage NODE deletes what Longhorn knows of a machine that has no Node any more.
forget_storage() {
  patch_storage "$1" '{spec: {evictionRequested: false, allowScheduling: false}}' || true
  longhorn delete replicas.longhorn.io -l "longhornnode=$1" --wait=false &&
    longhorn delete nodes.longhorn.io "$1" --ignore-not-found --wait=false
}

# shellcheck disable=SC2016 # jq's variables
start_eviction() {
  patch_storage "$1" 'select(.spec.evictionRequested | not)
    | {metadata: {annotations: {($mark): (.metadata.annotations[$mark] // (.spec.allowScheduling == true | tostring))}},
       spec: {evictionRequested: true, allowScheduling: false}}'
}

# shellcheck disable=SC2016 # jq's variables
undo_eviction() {
  patch_storage "$1" '.metadata.annotations[$mark] | values
    | {metadata: {annotations: {($mark): null}}, spec: {evictionRequested: false, allowScheduling: (. == "true")}}'
}

# shellcheck disable=SC2016 # jq's variables
cordon() { patch_node "$1" 'select(.spec.unschedulable | not) | {metadata: {annotations: {($mark): "true"}}, spec: {unschedulable: true}}'; }

# shellcheck disable=SC2016 # jq's variables
uncordon() { patch_node "$1" 'select(.metadata.annotations[$mark]) | {metadata: {annotations: {($mark): null}}, spec: {unschedulable: null}}'; }

# k3s acts on this annotation whenever it can, so it must not outlive the removal that set it.
removal_request=etcd.k3s.cattle.io/remove
withdraw_removal() { patch_node "$1" "select(.metadata.annotations[\"$removal_request\"]) | {metadata: {annotations: {\"$removal_request\": null}}}"; }

# evict NODE is one try at a drain, and fails if another could help. It sets `drained` when the pods are gone,
# or when the kubelet has gone silent, since that one stops no pod. kubectl cannot delete a pod that has no controller.
evict() {
  if log=$(k3s kubectl drain "$1" --ignore-daemonsets --delete-emptydir-data --timeout="$((DRAIN_TIMEOUT < 60 ? DRAIN_TIMEOUT : 60))s" 2>&1) ||
    node_json "$1" 2>/dev/null | jq -en 'any(inputs.status.conditions[]?; .type == "Ready" and .status == "Unknown")' >/dev/null; then
    drained=true
  fi
  $drained || [[ $log == *"cannot delete"* ]]
}

# drain NODE. A drain that misses its deadline is undone.
drain() {
  local log drained=false
  say "draining $1"
  within "$query_timeout" cordon "$1" || fail "cannot cordon $1, so it was left running. Run pulumi up again when the API answers on $(uname -n)"
  within "$DRAIN_TIMEOUT" evict "$1" && $drained && return 0
  within "$query_timeout" uncordon "$1" || say "$1 is still cordoned; run kubectl uncordon $1"
  fail "$1 did not drain within ${DRAIN_TIMEOUT}s, and was left running. Free what blocks it, raise timeouts.drain, or set rollout.drain to false:
$(grep -iE 'error|cannot|unable' <<<"$log" | sort -u | head -n 10)"
}

vip() { k3s kubectl --request-timeout=5s -n kube-system "$@" 2>/dev/null; }

vip_lease() { vip get lease plndr-cp-lock -o json | jq -r '.spec | "\(.holderIdentity) \(.renewTime)"'; }

# give_lease FROM TO prints the time of its last renewal. It fails if FROM no longer holds it.
give_lease() {
  vip patch lease plndr-cp-lock --type json -o json -p "$(jq -cn --arg from "$1" --arg to "$2" \
    '[{op: "test", value: $from}, {op: "replace", value: $to}] | map(.path = "/spec/holderIdentity")')" | jq -r .spec.renewTime
}

# lease_renewed HOLDER SINCE
lease_renewed() {
  local lease
  lease=$(vip_lease) && [[ $lease == "$1 "* && $lease != "$1 $2" ]]
}

# vip_successor NODE... prints a healthy server, other than these, on which kube-vip is ready.
vip_successor() {
  local ready name address
  ready=$(vip get pods -l app.kubernetes.io/name=kube-vip -o json | jq -r '[.items[]
    | select(.metadata.deletionTimestamp == null and any(.status.conditions[]?; .type == "Ready" and .status == "True"))
    | .spec.nodeName] | join(" ")') || return 1
  while read -r name address _; do
    if [[ " $ready " == *" $name "* && " $* " != *" $name "* ]] && member_healthy "$address"; then
      echo "$name"
      return 0
    fi
  done <<<"$members"
  return 1
}

# hand_over_vip NODE [OTHER...] moves the VIP off NODE, to a server that is none of these. Call look_up first.
# It always succeeds: without it, the VIP still moves when the lease expires.
#
# A kube-vip that finds its own name in the Lease takes the VIP at its next try. The old holder
# keeps the address until its renew deadline, so its pod is deleted, once the new one answers.
hand_over_vip() {
  local successor renewed
  [[ $(vip_lease) == "$1 "* ]] && successor=$(vip_successor "$@") && renewed=$(give_lease "$1" "$successor") || return 0
  say "moving the VIP from $1 to $successor"
  sleep 1 # A holder that is stopped before it has seen the change would clear the Lease.
  if within 4 lease_renewed "$successor" "$renewed"; then
    k3s kubectl -n kube-system delete pods -l app.kubernetes.io/name=kube-vip --field-selector "spec.nodeName=$1" --timeout=15s >/dev/null 2>&1 || true
  else
    give_lease "$successor" "$1" >/dev/null || true
    say "$successor did not take the VIP, so the API will pause when $1 stops"
  fi
}
