# shellcheck shell=bash
# Tells a machine and its data disks from earlier ones of the same names. It changes nothing.
set -euo pipefail

# data_folder PATH prints Longhorn's UUID of the disk there, which is empty on a blank one, and null if it cannot be read.
# systemBytes is the size of its file system if the system or k3s is on that too, and otherwise 0.
data_folder() {
  local uuid='""' mounted=false bytes=0 other
  [[ ! -e $1/longhorn-disk.cfg ]] || uuid=$(jq -e .diskUUID "$1/longhorn-disk.cfg") || uuid=null
  ! mountpoint -q "$1" || mounted=true
  for other in / /var/lib/{,rancher/{,k3s/{,server/db/}}}; do
    [[ ! -d $other || $(stat -c %d "$other") != "$(stat -c %d "$1/")" ]] || bytes=$(($(stat -f -c '%b * %S' "$1/")))
  done
  jq -n --arg path "$1" "{(\$path): {uuid: $uuid, mounted: $mounted, systemBytes: $bytes}}"
}

# inventory prints {"machineID", "disks": {PATH: {"uuid", "mounted", "systemBytes"}}} on one line.
inventory() {
  local folder
  for folder in /var/mnt/*; do
    [[ ! -d $folder ]] || data_folder "$folder"
  done | jq -cs --arg id "$(</etc/machine-id)" '{machineID: $id, disks: (add // {})}'
}
