# shellcheck shell=bash
# Runs ahead of every step. Standard output is the step's result; all else goes to standard error.
set -euo pipefail
export LC_ALL=C PATH="$PATH:/usr/local/bin:/usr/sbin:/sbin"
umask 022

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "error: $*"
  exit 1
}

# within SECONDS COMMAND...: retries COMMAND until it succeeds or the time is up.
within() {
  local start=$SECONDS limit=$1
  shift
  until "$@"; do
    ((SECONDS - start < limit)) || return 1
    case $((SECONDS - start)) in [0-2]) sleep 0.2 ;; ?) sleep 0.5 ;; [1-5]?) sleep 1 ;; *) sleep 3 ;; esac
  done
}

# quietly COMMAND...: keeps all that COMMAND prints in `said`. Under within, that is what the last try printed.
# shellcheck disable=SC2034 # read by the scripts
quietly() { said=$("$@" 2>&1); }

# put MODE FILE TEXT: writes FILE atomically, and sets `changed` if that altered it.
put() {
  [[ -f $2 && $(<"$2") == "${3%$'\n'}" ]] && return 0
  mkdir -p "${2%/*}"
  local draft="${2%/*}/.${2##*/}.new"
  (umask 077 && printf '%s\n' "${3%$'\n'}" >"$draft")
  chmod "$1" "$draft"
  mv "$draft" "$2"
  # shellcheck disable=SC2034 # read by the scripts
  changed=true
}

# fetch URL FILE SECONDS [SHA256]: downloads FILE, and keeps it only if it is whole.
fetch() {
  curl -fsSL --retry 3 --retry-connrefused --retry-max-time "$3" --connect-timeout 15 --max-time "$3" -o "$2.part" "$1" ||
    fail "cannot download $1; check the version, this node's DNS and gateway, and the mirrors setting"
  local got
  got=$(sha256sum "$2.part" | cut -d' ' -f1)
  if [[ -n ${4:-} && $got != "$4" ]]; then
    rm -f "$2.part"
    fail "$1 has SHA-256 $got, not $4; nothing was installed. If the version changed, change its checksum too"
  fi
  mv "$2.part" "$2"
}

# kc is kubectl on a server, against that server's own API. k3s may restart under any call, so make each one in within.
kc() { k3s kubectl --request-timeout=20s "$@"; }
