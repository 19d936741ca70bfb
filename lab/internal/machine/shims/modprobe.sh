#!/bin/bash
# Shim: records modules that Debian's kernel has, and loads nothing.
set -euo pipefail

available=" br_netfilter cls_bpf dm_crypt ip_tables iptable_filter iptable_mangle iptable_nat iptable_raw iscsi_tcp kvm
  nf_conntrack nfs nvme_tcp overlay sch_ingress tun vhost_net vxlan wireguard xt_CT xt_TPROXY xt_mark xt_socket "

[ "$(id -u)" = 0 ] || { echo "modprobe: ERROR: Operation not permitted" >&2; exit 1; }
all=false
for word; do
  case $word in
    -a | --all) all=true ;;
    -*) ;;
    *)
      module=${word//-/_}
      if [[ $available != *[[:space:]]"$module"[[:space:]]* ]]; then
        echo "modprobe: FATAL: Module $word not found" >&2
        exit 1
      fi
      mkdir -p "/run/modules/$module"
      # Without -a, the words after the first are the module's parameters.
      $all || break
      ;;
  esac
done
