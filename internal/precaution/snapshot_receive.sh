# shellcheck shell=bash
# Stores standard input as a snapshot, but only if all of it arrives. Arguments: FOLDER NAME SIZE.
set -euo pipefail
folder=$1 name=$2 size=$3
umask 077
mkdir -p "$folder"

# This disk is etcd's too, so the copy must not fill it.
spare=$((512 << 20))
free=$(df --output=avail --block-size=1 "$folder" | tail -n 1)
if ((free < size + spare)); then
  echo "the copy would leave less than 512 MiB free in $folder" >&2
  exit 1
fi

# k3s takes every file in the folder for a snapshot, so the draft is beside it.
draft=$folder.part
trap 'rm -f "$draft"' EXIT
cat >"$draft"
if (($(stat -c %s "$draft") != size)); then
  echo "only a part of it arrived" >&2
  exit 1
fi
sync "$draft"
mv "$draft" "$folder/$name"
