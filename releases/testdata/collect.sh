#!/usr/bin/env bash
# Stores a sample of the stack prod in the folder $1. Run it in a lab's shell, never with a real stack:
# it writes every secret in the clear. $2 is an age public key, for the kit.
set -euo pipefail
out=$1 recipient=$2
[[ $PULUMI_BACKEND_URL == file:///run/lab/* ]] || { echo 'Run this in the shell of a lab.' >&2; exit 1; }
mkdir -p "$out"

# The places in the source that registered a resource are paths of the machine that ran the lab.
unplaced='del(.deployment.resources[] | .sourcePosition, .stackTrace)'
pulumi stack export --show-secrets | jq -c "$unplaced" | bzip2 >"$out/state.json.bz2"
printf %s "$PULUMI_CONFIG_PASSPHRASE" >"$out/guards-nothing.passphrase"

# A kit cannot be compressed, so the export that goes into it is cut down to the outputs and the records.
shim=$(mktemp -d)
cat >"$shim/pulumi" <<'SHIM'
#!/usr/bin/env bash
[[ $* == 'stack export'* && $* != *--show-secrets* ]] || exec "$PULUMI" "$@"
"$PULUMI" "$@" | jq -c '.deployment.resources |= map(select(.type | IN("pulumi:pulumi:Stack", "pulumi:index:Stash")) | {urn, type, custom, id, inputs, outputs})'
SHIM
chmod +x "$shim/pulumi"
PULUMI=$(command -v pulumi) PATH=$shim:$PATH coldstart kit write /run/lab/prod.kit --recipient "$recipient" --stack prod
cp /run/lab/prod.kit "$out"

shopt -s nullglob
tar --create --gzip --owner=0 --group=0 --numeric-owner --file "$out/project.tar.gz" \
  Pulumi.prod.yaml kit.prod.json gitops/apps gitops/secrets/prod gitops/site/*/ .coldstart-charts/*.lock examples/*/*.go
