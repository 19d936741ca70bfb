# shellcheck shell=bash
# Functions that check, grow and mount the disks of the node $NAME.
set -euo pipefail
: "${NAME:?}"

# When Proxmox refuses an update, Pulumi's state can still record it as made.
refresh_advice="If an update of its VM failed, mend the cause in Proxmox, then run \`pulumi refresh\` and \`pulumi up\`"

# has_size DEVICE GIB sets `bytes`.
has_size() { bytes=$(lsblk -bdn -o SIZE "$1") && ((bytes >> 30 >= $2)); }

# require_size WHAT DEVICE GIB. The kernel learns of a new size a moment after Proxmox reports it.
require_size() {
  local bytes
  within 10 has_size "$2" "$3" && return 0
  [[ -n $bytes ]] || fail "cannot read the size of $1 of $NAME"
  fail "$1 of $NAME has $((bytes >> 30)) GiB, and should have $3 GiB. $refresh_advice"
}

# grow_file_system WHAT DEVICE
grow_file_system() {
  local output
  output=$(resize2fs "$2" 2>&1) || fail "cannot grow the file system on $1 of $NAME. resize2fs says: $output"
}

# grow_root GIB
grow_root() {
  local root device type disk output
  root=$(findmnt -nv -o SOURCE,FSTYPE /)
  read -r device type <<<"$root"
  disk=$(lsblk -nrps -o NAME "$device" | tail -n 1)
  require_size "the root disk" "$disk" "$1"
  if [[ $type != ext4 || ! ${device#"$disk"} =~ ^p?([0-9]*)$ ]]; then
    say "the root of $NAME is not ext4 on a plain partition, so it is left for cloud-init to grow at the next boot"
    return 0
  fi
  if [[ -n ${BASH_REMATCH[1]} ]]; then
    # growpart also fails when the partition fills the disk already.
    output=$(growpart "$disk" "${BASH_REMATCH[1]}" 2>&1) || [[ $output == *NOCHANGE:* ]] ||
      fail "cannot grow the root partition of $NAME. growpart says: $output"
  fi
  # An earlier run may have grown the partition and no more.
  grow_file_system "the root disk" "$device"
}

# find_disk INTERFACE NAME sets `device`.
find_disk() {
  for device in "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_"{"drive-$1","$2"}; do
    [[ ! -e $device ]] || return 0
  done
  return 1
}

# mount_disk INTERFACE NAME PATH GIB. Only a disk with no signature of any kind is formatted.
mount_disk() {
  local device what="disk $2 ($1)" status=0
  within 30 find_disk "$1" "$2" || fail "$what of $NAME did not appear in 30s. $refresh_advice"
  require_size "$what" "$device" "$4"
  blkid -p "$device" >/dev/null || status=$?
  case $status in
    0) [[ $(blkid -p -o value -s LABEL "$device") == "$2" ]] || fail "$what of $NAME holds someone else's data, and was left alone" ;;
    2)
      # A disk that was detached from the running VM can still be mounted there, with files open.
      ! mountpoint -q "$3" || umount --lazy "$3"
      mkfs.ext4 -q -m 0 -L "$2" "$device"
      ;;
    *) fail "cannot tell whether $what of $NAME is blank, so it was left alone" ;;
  esac
  mkdir -p "$3"
  grep -qs " $3 " /etc/fstab || echo "LABEL=$2 $3 ext4 defaults,nofail,discard 0 2" >>/etc/fstab
  mountpoint -q "$3" || mount "$3"
  grow_file_system "$what" "$device"
}

# use_folders reads the disks of an existing machine, where each is a folder on whatever the owner has mounted there.
use_folders() {
  local name path device seen=' '
  while read -r _ name path _; do
    [[ -n $name ]] || continue
    mkdir -p "$path"
    device=$(stat -c %d "$path/")
    [[ $seen != *" $device "* ]] ||
      fail "disk $name of $NAME shares a file system with another of its disks, which Longhorn refuses. Mount one of its own at $path, or take it off the node's disks"
    seen+="$device "
  done
}
