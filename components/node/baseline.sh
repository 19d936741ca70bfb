# shellcheck shell=bash
# Installs and configures what Longhorn, Cilium and KubeVirt need from a node.
set -euo pipefail
: "${DNS:?}" "${RESOLV_CONF:?}" "${DISKS?}" "${TIMEOUT:?}"

packages=(ca-certificates cloud-guest-utils cryptsetup curl dmsetup e2fsprogs iptables jq nfs-common open-iscsi openssl)

# shellcheck disable=SC2016 # ${Status} is dpkg's own
installed() { [[ $(dpkg-query -W -f '${Status}' "$1" 2>/dev/null) == 'install ok installed' ]]; }

# The lock timeout does not cover the lock that `update` takes, hence the retries around this.
apt_install() {
  local apt=(timeout "$TIMEOUT" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=60)
  apt_log=$("${apt[@]}" update 2>&1 && "${apt[@]}" install -y --no-install-recommends "$@" 2>&1)
}

install_packages() {
  local package missing=() apt_log=
  for package in "${packages[@]}"; do installed "$package" || missing+=("$package"); done
  ((${#missing[@]} == 0)) || within "$TIMEOUT" apt_install "${missing[@]}" ||
    fail "cannot install ${missing[*]} within ${TIMEOUT}s; check network.dns and network.gateway. apt says: $(tail -n 5 <<<"$apt_log")"
}

configure_dns() {
  local servers changed=false
  mapfile -t servers <<<"$DNS"
  put 644 "$RESOLV_CONF" "$(printf 'nameserver %s\n' "${servers[@]}")"
  changed=false
  put 644 /etc/systemd/resolved.conf.d/coldstart.conf "$(printf '[Resolve]\nDNS=%s\nDomains=~.\n' "${servers[*]}")"
  if $changed && systemctl is-active --quiet systemd-resolved; then timeout 60 systemctl restart systemd-resolved; fi
}

configure_kernel() {
  local module modules=(br_netfilter dm_crypt iscsi_tcp overlay tun vhost_net)
  put 644 /etc/modules-load.d/coldstart.conf "$(printf '%s\n' "${modules[@]}")"
  for module in "${modules[@]}"; do
    modprobe "$module" || fail "the kernel has no $module module; set image.url to a generic cloud image, not a minimal one"
  done
  put 644 /etc/sysctl.d/90-coldstart.conf 'net.ipv4.ip_forward = 1
fs.inotify.max_user_instances = 8192
fs.inotify.max_user_watches = 524288'
  sysctl -q -p /etc/sysctl.d/90-coldstart.conf
}

configure_iscsi() {
  # multipathd claims Longhorn's devices, and volumes then fail to mount as busy.
  local changed=false
  put 644 /etc/multipath/conf.d/coldstart.conf 'blacklist {
  devnode "^sd[a-z0-9]+"
}'
  if $changed && systemctl is-active --quiet multipathd; then timeout 60 systemctl restart multipathd; fi
  systemctl enable --quiet iscsid
  systemctl start --no-block iscsid
  within 60 systemctl is-active --quiet iscsid || fail "iscsid, which Longhorn needs, did not start in 60s"
}

grow_root() {
  local device
  device=$(findmnt -n -o SOURCE /)
  # growpart fails when there is nothing to grow.
  if [[ $device =~ ^(/dev/[a-z]+)([0-9]+)$ ]] && growpart "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}" >/dev/null 2>&1; then
    resize2fs "$device" >&2
  fi
}

find_disk() {
  for device in "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_"{"drive-$1","$2"}; do
    [[ ! -e $device ]] || return 0
  done
  return 1
}

# mount_disk INTERFACE NAME PATH. Only a disk with no signature of any kind is formatted.
mount_disk() {
  local device status=0
  within 30 find_disk "$1" "$2" || fail "disk $2 ($1) did not appear in 30s"
  blkid -p "$device" >/dev/null || status=$?
  case $status in
    0) [[ $(blkid -p -o value -s LABEL "$device") == "$2" ]] || fail "disk $2 ($1) holds someone else's data, and was left alone" ;;
    2) mkfs.ext4 -q -m 0 -L "$2" "$device" ;;
    *) fail "cannot tell whether disk $2 ($1) is blank, so it was left alone" ;;
  esac
  mkdir -p "$3"
  grep -qs " $3 " /etc/fstab || echo "LABEL=$2 $3 ext4 defaults,nofail,discard 0 2" >>/etc/fstab
  mountpoint -q "$3" || mount "$3"
  resize2fs "$device" >/dev/null 2>&1 || fail "cannot grow the file system of disk $2"
}

# Proxmox reruns first-boot modules after some edits, which would discard the host key that is being verified.
put 644 /etc/cloud/cloud.cfg.d/99-coldstart.cfg 'ssh_deletekeys: false'
configure_dns
install_packages
configure_kernel
configure_iscsi
grow_root
while read -r interface name path; do
  [[ -z $interface ]] || mount_disk "$interface" "$name" "$path" </dev/null
done <<<"$DISKS"
