# shellcheck shell=bash
# Waits for cloud-init, makes sure that this is the intended machine, and prints its host key.
set -euo pipefail
: "${NAME:?}" "${ADDRESS:?}" "${TIMEOUT:?}"

status=0
timeout "$TIMEOUT" cloud-init status --wait >/dev/null || status=$?
case $status in
  0 | 2) ;; # 2 is done, with warnings
  124) fail "$NAME has not finished its first boot after ${TIMEOUT}s; look at its console in Proxmox, or raise timeouts.boot" ;;
  # Usually the package upgrade. The baseline fails by itself if the cause lasts.
  *) say "cloud-init reports errors on $NAME; see /var/log/cloud-init-output.log there" ;;
esac

# A port forward to the wrong machine must not get that machine's disks formatted.
[[ $(ip -4 -o address show) == *" $ADDRESS/"* ]] ||
  fail "the connection meant for $NAME reached a machine that does not have $ADDRESS; check that node's ssh.host and ssh.port"

cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub
