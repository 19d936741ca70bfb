#!/bin/bash
# Shim: checks that each key exists and records its value. The kernel is the
# host's, so nothing is written to it.
set -euo pipefail
shopt -s nullglob

quiet=false lenient=false bare=false status=0

set_key() {
  local key=${1%%=*} value=${1#*=}
  key=${key//[[:space:]]/}
  case $key in
    -*) return ;;
    net.bridge.*) [ -d /run/modules/br_netfilter ] ;;
    # A network namespace shows only some of the keys under net.
    net.core.* | net.netfilter.* | net.ipv4.neigh.* | net.ipv6.* | *'*'*) ;;
    *) [ -e "/proc/sys/${key//.//}" ] ;;
  esac || {
    $lenient || { echo "sysctl: cannot stat /proc/sys/${key//.//}: No such file or directory" >&2; status=255; }
    return
  }
  mkdir -p /run/sysctl
  echo "${value# }" >"/run/sysctl/$key"
  $quiet || echo "$key = ${value# }"
}

load() {
  local file line
  for file; do
    while IFS= read -r line || [ -n "$line" ]; do
      [[ $line =~ ^[[:space:]]*([#\;]|$) ]] || set_key "$line"
    done <"$file"
  done
}

for word; do
  case $word in
    -q | --quiet | -qp) quiet=true ;;
    -e | --ignore) lenient=true ;;
    -n | --values) bare=true ;;
    -w | -p | --load) ;;
    --system) load /etc/sysctl.d/*.conf ;;
    --load=*) load "${word#*=}" ;;
    -*) echo "sysctl: the lab does not know $word" >&2; exit 1 ;;
    /*) load "$word" ;;
    *=*) set_key "$word" ;;
    *)
      $bare || printf '%s = ' "$word"
      cat "/run/sysctl/$word" 2>/dev/null || cat "/proc/sys/${word//.//}"
      ;;
  esac
done
exit "$status"
