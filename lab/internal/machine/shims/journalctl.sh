#!/bin/bash
# Shim: prints one unit's log. With --since, it drops the runs that began before that time.
set -euo pipefail

unit='' lines=+1 since=''
while [ $# -gt 0 ]; do
  case $1 in
    -u | --unit) shift; unit=$1 ;;
    -n | --lines) shift; lines=$1 ;;
    --since) shift; since=$(date --utc --date "$1" +%FT%TZ) ;;
    --output) shift ;;
    --boot | --no-pager) ;;
    *) echo "journalctl: the lab does not know $1" >&2; exit 1 ;;
  esac
  shift
done

log=/var/log/journal/${unit%.service}.service.log
[ -e "$log" ] || { echo '-- No entries --'; exit 0; }
awk -v since="$since" '/^[0-9T:-]+Z systemd: Starting / && $1 >= since { begun = 1 } begun || since == ""' "$log" | tail -n "$lines"
