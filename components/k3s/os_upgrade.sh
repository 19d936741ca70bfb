# shellcheck shell=bash
# shellcheck disable=SC2154 # cluster.sh sets the lower-case variables
# Upgrades a drained node's packages, and reboots it if they need that. It follows cluster.sh and reboot.sh.
set -euo pipefail
: "${NODE:?}" "${DOWNLOAD_TIMEOUT:?}" "${JOIN_TIMEOUT:?}"

log=/var/lib/coldstart/os-upgrade.log
stopped="no further node was touched. $NODE stays cordoned until you run pulumi up again, with the cause mended or with os.generation set back"

# A missed deadline ends apt, but not a dpkg that is at work. Ubuntu's needrestart would restart k3s by itself.
apt_get() {
  DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 timeout --foreground "$DOWNLOAD_TIMEOUT" \
    apt-get -q -y -o DPkg::Lock::Timeout=60 "$@" >"$log" 2>&1
}

# Unlike dist-upgrade, this removes nothing. A new kernel is a new package.
upgrade=(-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold --with-new-pkgs upgrade)

# Without the error mode, apt only warns of an archive that it cannot reach.
within "$JOIN_TIMEOUT" apt_get -o APT::Update::Error-Mode=any update ||
  fail "cannot refresh the package lists on $NODE, and $stopped. apt says: $(tail -n 5 "$log")"
apt_get "${upgrade[@]}" ||
  fail "apt failed on $NODE, or took longer than timeouts.boot (${DOWNLOAD_TIMEOUT}s), and $stopped. $log there ends: $(tail -n 5 "$log")"
say "$NODE: $(grep -m 1 '^[0-9]* upgraded' "$log" || echo upgraded)"

# Another server may have stopped since the drain asked.
if systemctl is-active --quiet k3s; then
  within "$JOIN_TIMEOUT" others_healthy "$NODE" ||
    fail "$NODE was upgraded but not restarted, because stopping it could lose quorum while these servers are down: $down. Bring them back, then run pulumi up again"
fi

reason=$(reboot_reason)
if [[ -n $reason ]]; then
  say "rebooting $NODE, because $reason"
  reboot_afterwards
fi
