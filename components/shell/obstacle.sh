# shellcheck shell=bash
# Tells whether an existing machine can become a node. It changes nothing.
set -euo pipefail
: "${ADDRESS:?}"

has_k3s() {
  command -v k3s >/dev/null || [[ -e /etc/systemd/system/k3s.service || -e /etc/systemd/system/k3s-agent.service ||
    -d /var/lib/rancher/k3s/server || -d /var/lib/rancher/k3s/agent ]]
}

other_kubelet() {
  local unit
  for unit in kubelet rke2-server rke2-agent k0scontroller k0sworker snap.microk8s.daemon-kubelite; do
    ! systemctl is-active --quiet "$unit.service" || echo "$unit"
  done
}

# obstacle prints what stands in the way and its remedy, to follow the machine's name, or nothing.
obstacle() {
  local other
  if [[ $(ip -4 -o address show) != *" $ADDRESS/"* ]]; then
    echo "does not have the address $ADDRESS. Give it that address for good, or check the node's address, ssh.host and ssh.port"
  elif ! command -v apt-get >/dev/null || ! command -v systemctl >/dev/null; then
    echo "has no apt or no systemd. Install Debian or Ubuntu on it"
  elif command -v pveversion >/dev/null; then
    echo "is a Proxmox host, whose bridges and storage a node's setup would disturb. Check the address, or make the node a VM there"
  elif has_k3s; then
    echo "already has k3s, and no existing cluster is adopted. If it is a node of this stack, you are using the wrong state backend: check \`pulumi whoami -v\`." \
      "If it is a member of no cluster that you want, run coldstart-uninstall or k3s's own uninstall script on it"
  elif other=$(other_kubelet) && [[ -n $other ]]; then
    echo "already runs Kubernetes, as the service $other. Take it out of that cluster and uninstall it"
  elif [[ ! -f /etc/ssh/ssh_host_ed25519_key.pub ]]; then
    echo "has no Ed25519 host key. Run ssh-keygen -A on it, and restart its SSH server"
  fi
}
