#!/bin/bash
# Shim: records modules that Debian's kernel has, and loads nothing.
set -euo pipefail

available=" br_netfilter cls_bpf dm_crypt ip_tables iptable_filter iptable_mangle iptable_nat iptable_raw iscsi_tcp kvm
  nf_conntrack nfs nvme_tcp overlay sch_ingress tun vhost_net vxlan wireguard xt_CT xt_TPROXY xt_mark xt_socket "

[ "$EUID" = 0 ] || { echo "modprobe: ERROR: Operation not permitted" >&2; exit 1; }
[ "$1" != -- ] || shift
module=${1//-/_}
[[ $available == *[[:space:]]"$module"[[:space:]]* ]] || { echo "modprobe: FATAL: Module $1 not found" >&2; exit 1; }
mkdir -p "/run/modules/$module"
