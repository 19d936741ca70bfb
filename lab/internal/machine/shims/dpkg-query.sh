#!/bin/bash
# Shim: reports the packages of the image, and those that apt-get has installed.
# shellcheck disable=SC2016 # dpkg's format fields look like shell variables
set -euo pipefail

image=" ca-certificates cloud-guest-utils curl e2fsprogs grep iproute2 openssl systemd-timesyncd util-linux "
package=${*: -1}
case "${*:1:$#-1}" in
  -W) answer=$package$'\t1\n' ;;
  '-W -f ${Status}') answer='install ok installed' ;;
  *) echo "dpkg-query: the lab does not know $*" >&2; exit 2 ;;
esac
if [[ $image != *" $package "* && ! -e /var/lib/dpkg/info/$package.list ]]; then
  echo "dpkg-query: no packages found matching $package" >&2
  exit 1
fi
printf %s "$answer"
