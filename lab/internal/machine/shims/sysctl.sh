#!/bin/bash
# Shim: checks that each key exists and records its value. The kernel is the
# host's, so nothing is written to it.
set -euo pipefail
shopt -s nullglob

case $* in
  '-q --system') files=(/etc/sysctl.d/*.conf) ;;
  "-q -p ${3:-}") files=("$3") ;;
  *) echo "sysctl: the lab does not know $*" >&2; exit 1 ;;
esac

status=0
mkdir -p /run/sysctl
for file in "${files[@]}"; do
  while IFS=$'= \t' read -r key value || [ -n "$key" ]; do
    path=/proc/sys/${key//.//}
    case $key in
      '' | [#\;]*) continue ;;
      net.bridge.*) [ -d /run/modules/br_netfilter ] ;;
      *) [ -e "$path" ] ;;
    esac || { echo "sysctl: cannot stat $path: No such file or directory" >&2; status=255; continue; }
    echo "$value" >"/run/sysctl/$key"
  done <"$file"
done
exit "$status"
