#!/bin/bash
# Shim: reports the packages of the image, and those that apt-get has installed.
# shellcheck disable=SC2016 # dpkg's format fields look like shell variables
set -euo pipefail

image=" ca-certificates cloud-guest-utils curl e2fsprogs grep iproute2 openssl systemd-timesyncd util-linux "
format='${Package}\t${Version}\n' packages=() status=0
while [ $# -gt 0 ]; do
  case $1 in
    -W | --show) ;;
    -f | -Wf | --showformat) shift; format=$1 ;;
    -f=* | -Wf=* | --showformat=*) format=${1#*=} ;;
    -f*) format=${1#-f} ;;
    -*) echo "dpkg-query: the lab does not know $1" >&2; exit 2 ;;
    *) packages+=("$1") ;;
  esac
  shift
done

for package in "${packages[@]}"; do
  if [[ $image != *" $package "* && ! -e /var/lib/dpkg/info/$package.list ]]; then
    echo "dpkg-query: no packages found matching $package" >&2
    status=1
    continue
  fi
  line=${format//'${Package}'/$package}
  line=${line//'${Version}'/1}
  line=${line//'${Status}'/install ok installed}
  line=${line//'${db:Status-Status}'/installed}
  printf '%b' "${line//'${db:Status-Abbrev}'/ii }"
done
exit "$status"
