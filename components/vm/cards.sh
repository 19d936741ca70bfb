# shellcheck shell=bash
# Works out how a VM's network cards must change. It goes ahead of restart.sh, whose `setting` reads the VM.
set -euo pipefail
: "${VM_ID:?}" "${MAC?}" "${MTU:?}" "${CARDS?}"

# with_option LIST NAME VALUE prints a list such as bridge=vmbr0,tag=40 with that option, or without it if VALUE is 0.
with_option() {
  local list=",$1," pattern=",$2=[^,]*," new=",$2=$3,"
  [[ $3 != 0 ]] || new=,
  if [[ $list =~ $pattern ]]; then list=${list/"${BASH_REMATCH[0]}"/$new}; else list=${list%,}$new; fi
  list=${list#,}
  printf '%s' "${list%,}"
}

mac_in() {
  local pattern='([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}'
  [[ ! $1 =~ $pattern ]] || printf '%s' "${BASH_REMATCH[0]}"
}

has_mac() { [[ $(mac_in "$1" | tr a-f A-F) == "$2" ]]; }

# want KEY VALUE notes a change in `edits`, and its reverse in `undo`. An empty value is a deletion.
want() {
  local now
  now=$(setting "$1")
  [[ $now != "$2" ]] || return 0
  edits+="$1 $2"$'\n'
  undo+="$1 $now"$'\n'
}

# plan_cards sets `edits` and `undo`. It keeps the options that the stack has no key for, and the owner's cards.
plan_cards() {
  local card slot mac bridge vlan mtu address
  edits='' undo=''
  card=$(setting net0)
  [[ -z $MAC ]] || has_mac "$card" "$MAC" || card=${card/"$(mac_in "$card")"/$MAC}
  [[ $MTU == 0 ]] || card=$(with_option "$card" mtu "$MTU")
  want net0 "$card"
  while read -r slot mac bridge vlan mtu address; do
    card=$(setting "net$slot")
    if [[ -n $bridge ]]; then
      [[ -z $card ]] || has_mac "$card" "$mac" ||
        fail "net$slot of VM $VM_ID was added in Proxmox, and the node's nics need that slot. Remove it there, then run pulumi up again"
      card=$(with_option "${card:-model=virtio,macaddr=$mac}" bridge "$bridge")
      card=$(with_option "$card" tag "$vlan")
      want "net$slot" "$(with_option "$card" mtu "$mtu")"
      want "ipconfig$slot" "${address:+ip=$address}"
    elif [[ -n $card ]] && has_mac "$card" "$mac"; then
      want "net$slot" ''
      want "ipconfig$slot" ''
    fi
  done <<<"$CARDS"
}
