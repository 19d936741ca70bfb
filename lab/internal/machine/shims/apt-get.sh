#!/bin/bash
# Shim: records packages, and installs their units. As on a fresh cloud image,
# the package lists are empty and another process holds the locks at first.
set -euo pipefail

available=" ca-certificates chrony cloud-guest-utils conntrack cryptsetup cryptsetup-bin curl dmsetup e2fsprogs gawk grep
  iproute2 iptables jq multipath-tools nfs-common nftables open-iscsi openssl qemu-guest-agent systemd-timesyncd
  unattended-upgrades util-linux xfsprogs "
state=/var/lib/dpkg

fail() { echo "E: $*" >&2; exit 100; }

unit() {
  printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n' \
    >"/var/lib/systemd/system/$1"
}

yes=false patient=false words=()
while [ $# -gt 0 ]; do
  case $1 in
    -o) shift; [[ $1 != DPkg::Lock::Timeout=* ]] || patient=true ;;
    -oDPkg::Lock::Timeout=*) patient=true ;;
    --yes | --assume-yes | -qq) yes=true ;;
    --*) ;;
    -*y*) yes=true ;;
    -*) ;;
    *) words+=("$1") ;;
  esac
  shift
done

[ "$(id -u)" = 0 ] || fail "Could not open lock file $state/lock-frontend - open (13: Permission denied)"
[ -e /run/cloud-init/result.json ] || fail "Could not get lock $state/lock-frontend. It is held by cloud-init"

# The lock timeout covers dpkg's lock, but not the lock on the lists.
if [ "${words[0]:-}" = update ]; then
  if mkdir "$state/lists-lock-met" 2>/dev/null; then
    fail "Could not get lock /var/lib/apt/lists/lock. It is held by process 1 (apt-daily)"
  fi
  touch "$state/lists"
  exit 0
fi
if mkdir "$state/lock-met" 2>/dev/null && ! $patient; then
  fail "Could not get lock $state/lock-frontend. It is held by process 1 (unattended-upgr)"
fi
$yes || fail "Abort: nobody is there to answer 'Do you want to continue?'"

for package in "${words[@]:1}"; do
  [[ -e $state/lists && $available == *[[:space:]]"$package"[[:space:]]* ]] || fail "Unable to locate package $package"
done
for package in "${words[@]:1}"; do
  case ${words[0]}:$package in
    install:open-iscsi) unit iscsid.service; unit iscsid.socket; unit open-iscsi.service ;;
    install:multipath-tools) unit multipathd.service; unit multipathd.socket ;;
    install:qemu-guest-agent | install:chrony | install:systemd-timesyncd) unit "$package.service" ;;
    install:*) ;;
    remove:* | purge:*) rm -f "$state/info/$package.list"; continue ;;
    *) fail "Invalid operation ${words[0]}" ;;
  esac
  touch "$state/info/$package.list"
  echo "Setting up $package ..."
done
