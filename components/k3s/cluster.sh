# shellcheck shell=bash
# What the steps that run on a server know about etcd, nodes and Longhorn.
set -euo pipefail
: "${JOIN_TIMEOUT:?}" "${DRAIN_TIMEOUT:?}" "${VOLUMES_TIMEOUT:?}"

# Marks a cordon as ours, so that one set by hand is left alone.
cordon_mark=coldstart.dev/cordoned

api_ready() { kc get --raw /readyz >/dev/null 2>&1; }

# node_json NAME prints nothing if there is no such node.
node_json() { kc get node "$1" --ignore-not-found -o json; }

is_ready() { jq -e 'any(.status.conditions[]?; .type == "Ready" and .status == "True")' >/dev/null; }

node_ready() { node_json "$1" 2>/dev/null | grep . | is_ready; }

# etcd_members prints "NODE ADDRESS voter|learner" a line. Port 2379 speaks only
# gRPC, so this asks etcd's loopback HTTP listener, or else k3s itself.
etcd_members() {
  local tls=/var/lib/rancher/k3s/server/tls/etcd list
  list=$(curl -fsS --max-time 5 --cacert "$tls/server-ca.crt" --cert "$tls/client.crt" --key "$tls/client.key" \
    -d '{}' https://127.0.0.1:2382/v3/cluster/member/list 2>/dev/null) ||
    list=$(curl -fsS --max-time 5 --cacert "$tls/../server-ca.crt" https://127.0.0.1:6443/db/info) || return 1
  jq -er '.members[] | [
    (.name // "unnamed" | sub("-[0-9a-f]{8}$"; "")),
    (.peerURLs[0] | capture("//(?<host>[^:]+)").host),
    (if .isLearner then "learner" else "voter" end)] | join(" ")' <<<"$list"
}

member_healthy() { curl -fsS --max-time 5 "http://$1:2381/health" 2>/dev/null | grep -q '"health": *"true"'; }

# others_healthy NODE...: every etcd member but these is a healthy voter. Sets `down` to those that are not.
others_healthy() {
  local members name address kind
  down=
  members=$(etcd_members) || down="etcd on this server"
  while read -r name address kind; do
    [[ -z $name || " $* " == *" $name "* ]] && continue
    if [[ $kind != voter ]] || ! member_healthy "$address"; then down+="${down:+, }$name"; fi
  done <<<"$members"
  [[ -z $down ]]
}

has_longhorn() {
  local found
  found=$(kc get crd volumes.longhorn.io --ignore-not-found -o name) || fail "the API stopped answering"
  [[ -n $found ]]
}

longhorn() { kc -n longhorn-system "$@"; }

# No attached volume is short of a replica that it has room to rebuild. Sets `healing` to those that are.
volumes_settled() {
  healing=$(longhorn get volumes.longhorn.io -o json | jq -r '[.items[]
    | select(.status.robustness == "degraded" and all(.status.conditions[]?; .type != "Scheduled" or .status == "True"))
    | .metadata.name] | join(", ")') && [[ -z $healing ]]
}

wait_for_volumes() {
  local healing=
  has_longhorn || return 0
  within "$VOLUMES_TIMEOUT" volumes_settled ||
    fail "after ${VOLUMES_TIMEOUT}s these Longhorn volumes are still rebuilding: $healing. Run pulumi up again when they are healthy, or raise timeouts.volumes"
}

uncordon() {
  if node_json "$1" | jq -e --arg mark "$cordon_mark" '.metadata.annotations[$mark]' | grep -q true; then
    kc uncordon "$1" >/dev/null
    kc annotate node "$1" "$cordon_mark-" >/dev/null
  fi
}

# drain NODE. A drain that misses its deadline is undone.
drain() {
  local log
  if node_json "$1" | jq -e '.spec.unschedulable | not' >/dev/null; then
    kc annotate node "$1" --overwrite "$cordon_mark=true" >/dev/null
  fi
  say "draining $1"
  log=$(k3s kubectl drain "$1" --ignore-daemonsets --delete-emptydir-data --timeout="${DRAIN_TIMEOUT}s" 2>&1) && return 0
  uncordon "$1"
  fail "$1 did not drain within ${DRAIN_TIMEOUT}s, and was left running. Free what blocks it, raise timeouts.drain, or set rollout.drain to false:
$(grep -iE 'error|cannot|unable' <<<"$log" | sort -u | head -n 10)"
}
