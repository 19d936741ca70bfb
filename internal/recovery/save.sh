# shellcheck shell=bash
# Takes a snapshot, which k3s also uploads when S3 is configured, and prints its name.
# If it could be taken only without the upload, the reason follows on further lines.
set -euo pipefail
: "${NAME:?}" "${FOLDER:?}" "${TIMEOUT:?}"

kc get --raw /readyz >/dev/null 2>&1 || fail "k3s is not serving"

save() { log=$(timeout "$TIMEOUT" k3s etcd-snapshot save "$@" 2>&1); }

# At every call, k3s warns of each key in config.yaml that only a server takes.
reason() { grep -v 'Unknown flag' <<<"$log" | tail -n 3 || echo "it gave no answer within ${TIMEOUT}s"; }

# A save prunes the bucket by name prefix unless told not to. Releases without the flag do not.
flags=(--name "$NAME")
[[ $(k3s etcd-snapshot save --help 2>&1) != *etcd-s3-retention* ]] || flags+=(--etcd-s3-retention=0)

# k3s tests the bucket before it saves, and writes nothing if the bucket refuses or hangs.
refusal=
if ! save "${flags[@]}"; then
  refusal=$(reason)
  save --name "$NAME" --etcd-s3=false || fail "k3s took no snapshot: $(reason)"
fi

# k3s exits 0 even when the save fails. It names only a snapshot that it wrote.
saved=$(sed -nE 's/.*Snapshot ([^ ]+) saved\..*/\1/p' <<<"$log" | tail -n 1)
[[ -n $saved && -s $FOLDER/$saved ]] ||
  fail "k3s took no snapshot. Check the free space in $FOLDER, and look for \"etcd snapshot\" in journalctl -u k3s"
echo "$saved"
[[ -z $refusal ]] || echo "$refusal"
