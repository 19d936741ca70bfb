# shellcheck shell=bash
# Lists etcd's members from a server. It changes nothing.
set -euo pipefail

# etcd_members LINEARIZABLE prints [{"name", "node", "address", "learner"}], or fails. A member that was added and has never
# started has an empty name and node. With true, the list is one that a majority agrees on, which a removal needs. With
# false, it is this server's own, which it can give without a quorum or an API.
#
# Port 2379 speaks only gRPC, so this asks etcd's loopback HTTP listener, or else k3s itself, whose read is linearizable.
etcd_members() {
  local tls=${ROOT:-}/var/lib/rancher/k3s/server/tls list
  list=$(curl -fsS --max-time 5 --cacert "$tls/etcd/server-ca.crt" --cert "$tls/etcd/client.crt" --key "$tls/etcd/client.key" \
    -d "{\"linearizable\":$1}" https://127.0.0.1:2382/v3/cluster/member/list 2>/dev/null) ||
    list=$(curl -fsS --max-time 5 --cacert "$tls/server-ca.crt" https://127.0.0.1:6443/db/info) || return 1
  jq -cen '[inputs.members[] | (.name // "") as $name | {
    $name, node: ($name | sub("-[0-9a-f]{8}$"; "")),
    address: (.peerURLs[0] | capture("//(?<host>[^:]+)").host), learner: (.isLearner == true)}] | select(length > 0)' <<<"$list"
}
