# shellcheck shell=bash
# Tells whether a node needs a reboot, and reboots one.
set -euo pipefail

# reboot_reason [ROOT] prints why the machine needs a reboot, or nothing. On Debian, a new kernel leaves
# /run/reboot-required only if unattended-upgrades is installed, and a new libc never does.
reboot_reason() {
  local root=${1:-} age process maps=()
  age=$(awk 'NR == 1 { up = $1 } NR == 2 { printf "%d", up - $22 / 100 }' "$root/proc/uptime" "$root/proc/1/stat")
  for process in "$root"/proc/[0-9]*; do
    [[ ! $process/root -ef $root/ ]] || maps+=("$process/maps") # Containers have libraries of their own.
  done
  # dpkg gives a file its package's time, so only the time of its inode says when it was installed.
  if [[ -n $(find "$root/boot" -maxdepth 1 -name 'vmlinu[xz]-*' -newerct "$age seconds ago" 2>/dev/null) ]]; then
    echo "a kernel was installed since it booted"
  elif [[ -e $root/run/reboot-required ]]; then
    echo "a package asks for it"
  elif grep -qsE ' (/usr)?/lib[^ ]*\.so[^ /]* \(deleted\)$' /dev/null "${maps[@]}"; then
    echo "programs still run with libraries that were replaced"
  fi
}

# reboot_afterwards reboots once this script has ended, so that its result still reaches Pulumi.
reboot_afterwards() {
  local unit
  touch /run/coldstart-reboot-pending
  systemd-run --quiet --collect sh -c "tail --pid=$$ -f /dev/null; sleep 2; systemctl reboot || systemctl start ssh.service"
  # With no listener, the next step can connect only after the boot. The SSH connection in use stays open.
  for unit in ssh.socket ssh.service; do
    ! systemctl is-active --quiet "$unit" || systemctl stop "$unit"
  done
}
