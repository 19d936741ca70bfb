#!/bin/bash
# Shim: records packages, and installs their units. As on a fresh cloud image,
# the package lists are empty and another process holds the locks at first.
# /var/lib/archive stands for the updates that Debian has published, as NAME VERSION ARCHIVE a line.
set -euo pipefail

available=" ca-certificates chrony cloud-guest-utils conntrack cryptsetup cryptsetup-bin curl dmsetup e2fsprogs gawk grep
  iproute2 iptables jq linux-image-generic multipath-tools nfs-common nftables open-iscsi openssl pciutils qemu-guest-agent systemd-timesyncd
  unattended-upgrades util-linux xfsprogs "
# Debian keeps firmware in a component of its own.
sources=/etc/apt/sources.list.d/debian.sources
if [ ! -e "$sources" ] || grep -q non-free-firmware "$sources"; then available+="firmware-amd-graphics firmware-intel-graphics firmware-misc-nonfree "; fi
declare -A units=(["open-iscsi"]=iscsid ["multipath-tools"]=multipathd ["qemu-guest-agent"]=qemu-guest-agent)
state=/var/lib/dpkg pending=/var/lib/apt/lists/pending

fail() { echo "E: $*" >&2; exit 100; }

# A kernel is a new package. It asks for a reboot only through a hook of unattended-upgrades.
upgrade() {
  local package version archive done=0
  [ -e "$pending" ] || return 0
  while read -r package version archive; do
    if grep -qsxF "$version" "$state/info/$package.list" || { [[ $package == linux-image-* ]] && ! $new_packages; }; then continue; fi
    done=$((done + 1))
    echo "Inst $package ($version $archive [amd64])"
    ! $simulate || continue
    echo "$version" >"$state/info/$package.list"
    if [[ $package == linux-image-* ]]; then mkdir -p /boot && touch -d 2020-01-01 "/boot/vmlinuz-${package#linux-image-}"; fi
    if [[ $package == dbus || $package == linux-image-* && -e $state/info/unattended-upgrades.list ]]; then touch /run/reboot-required; fi
  done <"$pending"
  echo "$done upgraded, 0 newly installed, 0 to remove and 0 not upgraded."
}

yes=false patient=false simulate=false new_packages=false words=()
while [ $# -gt 0 ]; do
  case $1 in
    -o) shift; [[ $1 != DPkg::Lock::Timeout=* ]] || patient=true ;;
    -y) yes=true ;;
    -s) simulate=true ;;
    --with-new-pkgs) new_packages=true ;;
    -q | --no-install-recommends) ;;
    -*) fail "the lab does not know the option $1" ;;
    *) words+=("$1") ;;
  esac
  shift
done
[[ ${words[*]} =~ ^(update|upgrade|install\ .+)$ ]] || fail "Invalid operation ${words[*]}"

if $simulate && [ "${words[*]}" = upgrade ]; then
  upgrade
  exit 0
fi
[ "$EUID" = 0 ] || fail "Could not open lock file $state/lock-frontend - open (13: Permission denied)"
[ -e /run/cloud-init/result.json ] || fail "Could not get lock $state/lock-frontend. It is held by cloud-init"

# The lock timeout covers dpkg's lock, but not the lock on the lists.
if [ "${words[0]}" = update ]; then
  if mkdir "$state/lists-lock-met" 2>/dev/null; then
    fail "Could not get lock /var/lib/apt/lists/lock. It is held by process 1 (apt-daily)"
  fi
  cp /var/lib/archive "$pending" 2>/dev/null || : >"$pending"
  exit 0
fi
if mkdir "$state/lock-met" 2>/dev/null && ! $patient; then
  fail "Could not get lock $state/lock-frontend. It is held by process 1 (unattended-upgr)"
fi
$yes || fail "Abort: nobody is there to answer 'Do you want to continue?'"
[ "${words[*]}" != upgrade ] || upgrade

for package in "${words[@]:1}"; do
  [[ -e $pending && $available == *[[:space:]]"$package"[[:space:]]* ]] || fail "Unable to locate package $package"
done
for package in "${words[@]:1}"; do
  if [[ -n ${units[$package]:-} ]]; then
    printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n' \
      >"/var/lib/systemd/system/${units[$package]}.service"
  fi
  touch "$state/info/$package.list"
  echo "Setting up $package ..."
done
