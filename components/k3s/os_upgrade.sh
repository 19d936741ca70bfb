# shellcheck shell=bash
# shellcheck disable=SC2154 # cluster.sh sets the lower-case variables
# Upgrades a drained node's packages, and reboots it if they need that. It follows cluster.sh and reboot.sh.
set -euo pipefail
: "${NODE:?}" "${OUTAGE:?}" "${DOWNLOAD_TIMEOUT:?}" "${JOIN_TIMEOUT:?}"

log=/var/lib/coldstart/os-upgrade.log
again="run pulumi up again, with the cause mended or with os.generation set back"
stopped="no further node was touched. $NODE stays cordoned until you $again"

locked() { grep -q '^E: Could not get lock' "$log"; }

# A missed deadline ends apt, but not a dpkg that is at work. Ubuntu's needrestart would restart k3s by itself.
apt_had_its_turn() {
  apt_status=0
  DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 timeout --foreground "$DOWNLOAD_TIMEOUT" apt-get -q -y "$@" >"$log" 2>&1 || apt_status=$?
  ((apt_status == 0)) || ! locked
}

# apt's own lock timeout covers neither the lock on its lists nor the one on its downloads.
apt_get() {
  within "$DOWNLOAD_TIMEOUT" apt_had_its_turn "$@" || give_up "another program held apt's lock on $NODE for all of timeouts.boot (${DOWNLOAD_TIMEOUT}s)"
  return "$apt_status"
}

# give_up CAUSE fails before any package has changed, so the node goes back to work. A worker may edit its own Node as the kubelet.
give_up() {
  [[ -f /etc/rancher/k3s/k3s.yaml ]] || export KUBECONFIG=/var/lib/rancher/k3s/agent/kubelet.kubeconfig
  if [[ ! -e /var/lib/coldstart/joined ]] || within "$query_timeout" uncordon "$NODE"; then
    stopped="no further node was touched. $NODE is unchanged and not cordoned, so $again"
  fi
  fail "$1, and $stopped. apt says: $(tail -n 5 "$log")"
}

# Unlike dist-upgrade, this removes nothing. A new kernel is a new package.
upgrade=(-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold --with-new-pkgs upgrade)

# Without the error mode, apt only warns of an archive that it cannot reach.
within "$JOIN_TIMEOUT" apt_get -o APT::Update::Error-Mode=any update || give_up "cannot refresh the package lists on $NODE"
apt_get "${upgrade[@]}" ||
  fail "apt failed on $NODE, or took longer than timeouts.boot (${DOWNLOAD_TIMEOUT}s), and $stopped. $log there ends: $(tail -n 5 "$log")"
say "$NODE: $(grep -m 1 '^[0-9]* upgraded' "$log" || echo upgraded)"

# Another server may have stopped since the drain asked. etcd votes before k3s counts as active. In an outage, all restart together.
if ! $OUTAGE && { systemctl is-active --quiet k3s || member_healthy 127.0.0.1; }; then
  within "$JOIN_TIMEOUT" others_healthy "$NODE" ||
    fail "$NODE was upgraded but not restarted, because stopping it could lose quorum while these servers are down: $down. Bring them back, then run pulumi up again"
fi

reason=$(reboot_reason)
if [[ -n $reason ]]; then
  say "rebooting $NODE, because $reason"
  reboot_afterwards
fi
