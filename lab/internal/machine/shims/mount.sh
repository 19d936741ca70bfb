#!/bin/bash
# Shim: mounts what /etc/fstab lists. A namespace cannot mount a block device, so
# the disk's real superblock is checked and a folder stands for its contents.
set -euo pipefail
shopt -s nullglob

# find_device resolves LABEL=NAME in an fstab line. It finds no device by any other form.
find_device() {
  local device
  for device in /dev/sd?; do
    [ "LABEL=$(blkid -p -o value -s LABEL "$device")" != "$1" ] || { echo "$device"; return; }
  done
  return 1
}

attach() {
  local source=$1 target=$2 type=$3 device contents
  device=$(find_device "$source") || { echo "mount: $target: can't find $source." >&2; return 1; }
  [ -d "$target" ] || { echo "mount: $target: mount point does not exist." >&2; return 1; }
  if [ "$(blkid -p -o value -s TYPE "$device")" != "$type" ]; then
    echo "mount: $target: wrong fs type, bad option, bad superblock on $device." >&2
    return 1
  fi
  # Formatting again makes a new UUID, and so loses the contents.
  contents=/.filesystems/$(blkid -p -o value -s UUID "$device")
  mkdir -p "$contents/lost+found"
  /bin/mount --bind "$contents" "$target"
}

# A folder stands for an NFS share.
if [[ $# == 6 && "$1 $2" == '-t nfs' ]]; then
  [[ -d /run/lab/exports/${5/:/} ]] || { echo "mount.nfs: access denied by server while mounting $5" >&2; exit 32; }
  exec /bin/mount --bind "/run/lab/exports/${5/:/}" "$6"
fi

# A kubelet's mounts are of folders and of memory, which a namespace can have.
[ $# = 1 ] || exec /bin/mount "$@"
found=false
while read -r source target type options _; do
  [[ -n $source && $source != \#* ]] || continue
  if [ "$1" = -a ]; then
    mountpoint -q "$target" || attach "$source" "$target" "$type" || [[ ,$options, == *,nofail,* ]] || exit 32
  elif [ "$1" = "$target" ]; then
    ! mountpoint -q "$target" || { echo "mount: $target: already mounted." >&2; exit 32; }
    attach "$source" "$target" "$type" || exit 32
    found=true
  fi
done </etc/fstab
[ "$1" = -a ] || $found || { echo "mount: $1: can't find in /etc/fstab." >&2; exit 1; }
