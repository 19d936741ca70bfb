#!/bin/bash
# Each function here is a command of the drills' scripts. It runs in the owner's checkout.
# shellcheck disable=SC2016 # jq's variables look like the shell's
set -euo pipefail

# sh TEXT [ARG...] runs shell code, and script FILE [ARG...] runs one of the drill's files.
sh() { eval "shift; $1"; }
# shellcheck source=/dev/null
script() { source "$WORK/$1" "${@:2}"; }

# edit FILE OLD NEW replaces a pattern of sed's, which must be there.
edit() { grep -q -- "$2" "$1" && sed -i "s|$2|$3|" "$1"; }

# app NAME LINE... writes a definition.
app() {
  mkdir -p "$APPS"
  printf '%s\n' 'apiVersion: coldstart.dev/v1' 'kind: ServiceDefinition' "name: $1" "${@:2}" >"$APPS/$1.yaml"
}

# field NAMESPACE OBJECT JSONPATH prints a part of an object, or of all of a kind.
field() { kubectl get --namespace "$1" "$2" --output "jsonpath=$3" "${@:4}"; }

# runs TIER NAMESPACE[/DEPLOYMENT]... requires that the tier has applied each, and that all its pods are ready.
runs() {
  for app in "${@:2}"; do
    field "${app%/*}" "deployment/${app#*/}" '{.metadata.labels.kustomize\.toolkit\.fluxcd\.io/name} {.spec.replicas} {.status.readyReplicas}' |
      tee /dev/stderr | grep -qxE "$1 ([1-9][0-9]*) \\1" || { echo ": $app does not run from $1" >&2 && return 1; }
  done
}

# claim NAMESPACE prints the id of the claim called data, which must be bound and not on its way out.
claim() {
  kubectl get -n "$1" pvc/data -o json | jq -er 'select(.status.phase == "Bound" and .metadata.deletionTimestamp == null).metadata.uid'
}

# node-ready NODE prints the status of its Ready condition.
node-ready() { field default "node/$1" '{.status.conditions[?(@.type=="Ready")].status}' --request-timeout=5s; }

# reconcile OBJECT has Flux look at one of its objects now, and waits until it has.
reconcile() {
  local now=$EPOCHREALTIME
  kubectl annotate --overwrite -n flux-system "$1" "reconcile.fluxcd.io/requestedAt=$now"
  kubectl wait -n flux-system "$1" "--for=jsonpath={.status.lastHandledReconcileAt}=$now" --timeout=2m
}

# hurry spares the wait for Flux's next attempt at the tiers.
hurry() {
  kubectl wait kustomizations --all -A --for=condition=Ready --timeout=0 ||
    kubectl annotate --overwrite -A gitrepositories,helmrepositories,kustomizations --all "reconcile.fluxcd.io/requestedAt=$EPOCHREALTIME"
}

# crash IMAGE makes its containers crash, until mend.
crash() { kubectl create configmap lab-crashing-images -n kube-system "--from-literal=image=$1"; }
mend() { kubectl delete configmap lab-crashing-images -n kube-system; }

# pod NAMESPACE NAME NODE [FLAG...] starts a pod that no controller owns, so that a drain refuses to delete it.
pod() {
  kubectl run "$2" -n "$1" --image=listener:1 --port=80 --overrides "{\"spec\": {\"nodeName\": \"$3\", \"terminationGracePeriodSeconds\": 0}}" "${@:4}"
}

# job NAMESPACE CRONJOB NAME does now what the schedule would.
job() {
  kubectl create job -n "$1" "$3" "--from=cronjob/$2"
  kubectl wait -n "$1" "job/$3" --for=condition=Complete --timeout=2m
}

# give-vip NODE names the next holder in kube-vip's Lease.
give-vip() { kubectl patch lease plndr-cp-lock -n kube-system --type=merge -p "{\"spec\": {\"holderIdentity\": \"$1\"}}"; }

# cilium-runs NODE requires a Ready node with a healthy agent. It is for real Cilium.
cilium-runs() { ssh "$1" curl --fail --silent --max-time 2 http://127.0.0.1:9879/healthz && [[ $(node-ready "$1") == True ]]; }

# replicas requires every Longhorn volume to have a healthy replica on a node of the stack, and that there is a volume.
replicas() {
  kubectl get -n longhorn-system volumes.longhorn.io,replicas.longhorn.io -o json | jq --arg nodes "$NODES" '
    [.items[].spec | select(.volumeName and .healthyAt != "" and .failedAt == "" and (.nodeID | IN($nodes | split(",")[]))).volumeName] as $safe
    | [.items[] | select(.kind == "Volume").metadata.name]
    | if . == [] then error("there is no volume") elif . - $safe != [] then error("\(. - $safe) have no healthy replica") else empty end'
}

# fill CONTENT NAMESPACE/CLAIM... gives each claim's volume a file, and holds requires that it still has it.
fill() { for claim in "${@:2}"; do mkdir -p "$(volume "$claim")" && echo "$1 $claim" >"$(volume "$claim")/content"; done; }
holds() { for claim in "${@:2}"; do diff -N <(echo "$1 $claim") "$(volume "$claim")/content"; done; }
volume() { echo "$VOLUMES/$(field "${1%/*}" "pvc/${1#*/}" '{.spec.volumeName}')"; }

# state prints each resource's URN, its id and when it last changed.
state() { pulumi stack export --stack "$STACK" | jq -r '.deployment.resources[]? | "\(.urn) \(.id) \(.modified)"'; }

# flux-objects prints the ids of what Pulumi made in the cluster.
flux-objects() { field flux-system kustomizations,gitrepositories,configmaps,secrets '{range .items[*]}{.metadata.uid}{"\n"}{end}'; }

# snapshots PREFIX prints the name, the number of places and the size of each snapshot whose name starts so.
snapshots() {
  coldstart snapshot list --json --stack "$STACK" | jq -r --arg p "$1" '.snapshots[] | select(.name | startswith($p)) | "\(.name) \(.places | length) \(.size)"'
}

# one-snapshot PREFIX downloads and verifies the only one.
one-snapshot() {
  local found
  found=$(snapshots "$1" | cut -d ' ' -f 1)
  [[ $(wc -w <<<"$found") == 1 ]] || { echo "there should be one snapshot called $1, and there are: $found" >&2 && return 1; }
  coldstart snapshot get "$found" "$WORK/$found" --stack "$STACK"
}

# kit-state prints what the doctor says of the recovery kit, if anything.
kit-state() { { coldstart doctor --json --stack "$STACK" || true; } | jq -er '[.findings[] | select(.rule == "recovery-kit").message][0] // "current"'; }

# ssh-key FILE makes a key, and prints its public half.
ssh-key() { ssh-keygen -q -t ed25519 -N '' -C '' -f "$1" && cut -d ' ' -f 1,2 "$1.pub"; }

# log-in KEY NODES prints "welcome" for each node that takes the key, and otherwise why not.
log-in() {
  sed "s|IdentityFile .*|IdentityFile $1|" ~/ssh_config >"$WORK/ssh_config"
  for node in ${2//,/ }; do /usr/bin/ssh -F "$WORK/ssh_config" -o BatchMode=yes "$node" echo welcome 2>&1 || true; done
}

# lose-laptop erases the checkout, the state and the kubeconfig, and leaves an empty backend and a fresh clone.
lose-laptop() {
  local checkout=$PWD url server branch
  url=$(git remote get-url origin) server=$(git remote get-url --push origin) branch=$(git branch --show-current)
  cd / && rm -rf "$checkout" "${PULUMI_BACKEND_URL#file://}/.pulumi" "${PULUMI_HOME:?}"/* "$KUBECONFIG"
  git clone --quiet --branch "$branch" "$server" "$checkout"
  git -C "$checkout" remote set-url origin "$url"
}

# move-storage-profiles puts them beside the CDI object, whose operator registers their kind.
move-storage-profiles() {
  mv gitops/platform-config-cdi/storage-profiles.yaml gitops/platform-config
  sed -i 's/^resources:$/resources: []/; /- storage-profiles.yaml/d' gitops/platform-config-cdi/kustomization.yaml
  edit gitops/platform-config/kustomization.yaml '^resources:' '&\n  - storage-profiles.yaml'
}

# take-release OLD NEW COLDSTART makes the checkout a clone of the project in OLD with the owner's work committed, and upgrades it to
# the one in NEW. The lab copies neither lab/ nor file modes. Being sealed, it cannot build the new release's command.
take-release() {
  local upstream=$WORK/upstream
  git init --quiet --bare --initial-branch=main "$upstream"
  for release in "$1" "$2"; do
    git -C "$release" --git-dir="$upstream" --work-tree=. -c core.fileMode=false add --all -- . ':!lab'
    git -C "$release" --git-dir="$upstream" --work-tree=. commit --quiet --allow-empty --message Release
  done
  git -C "$upstream" tag v1.2.3
  git remote add upstream "$upstream"
  git fetch --quiet --no-tags upstream main
  git reset --quiet FETCH_HEAD~
  git add --all
  git commit --quiet --message 'Set up my cluster'
  "$3" upgrade --no-build | tee "$LOGS/take-release.log"
}

# inventory prints what no release may change: the kubeconfig, Cilium's DaemonSet, every claim, and every Secret but Helm's and a leaving node's.
inventory() {
  pulumi stack output kubeconfig --show-secrets | sha256sum
  field kube-system daemonset/cilium '{.metadata.uid}{"\n"}'
  kubectl get pvc,secrets -A -o json | jq -r --arg nodes "$NODES" '.items[]
    | select(.metadata.labels.owner != "helm" and (.metadata.name | sub("\\.node-password\\.k3s$"; "") as $node | . == $node or ($node | IN($nodes | split(",")[]))))
    | "\(.kind) \(.metadata | "\(.namespace)/\(.name) \(.uid) \(.deletionTimestamp)") \(.spec.volumeName) \(.status.phase) \(.data)"'
}

# cilium-release prints the generation of Flux's HelmRelease, and the id of Helm's newest record. Given an earlier answer, it requires
# that Helm has made a new record only if Flux asked for one.
cilium-release() {
  local generation record
  generation=$(field kube-system helmrelease/cilium '{.metadata.generation}')
  record=$(field kube-system secrets '{.items[0].metadata.uid}' -l owner=helm,name=cilium,status=deployed)
  echo "$generation $record"
  [[ ${1-} != "$generation "* || $1 == "$generation $record" ]]
}

# is-upgraded requires that today's fixes have reached the cluster.
is-upgraded() {
  pulumi stack export | jq -e 'all(.deployment.resources[]; .type != "kubernetes:helm.sh/v3:Release")'
  kubectl get nodes -o json | jq -e 'all(.items[].status; .allocatable.memory != .capacity.memory)'
  (($(field kube-system deployment/coredns '{.spec.replicas}') >= 2))
}

# The rest run before a lab is sealed, and contact no stack's addresses.

# unpack-release COMMIT FOLDER
unpack-release() {
  local draft
  [[ -d $2 ]] || { mkdir -p "${2%/*}" && draft=$(mktemp -d "$2.XXXX") && git archive "$1" | tar -x -C "$draft" && mv -T "$draft" "$2"; }
}

# init-project COLDSTART FOLDER STACK PULUMI_FOLDER runs init and check in a new folder, with the working tree as its upstream.
init-project() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  git init --quiet --bare --initial-branch=main "$scratch/upstream"
  git --git-dir="$scratch/upstream" --work-tree=. add --all -- . ':!lab'
  git --git-dir="$scratch/upstream" --work-tree=. commit --quiet --message Release
  mkdir "$scratch/state"
  export HOME=$scratch PATH=$4:$PATH PULUMI_HOME=$scratch/pulumi PULUMI_BACKEND_URL=file://$scratch/state PULUMI_CONFIG_PASSPHRASE='a passphrase for the lab'
  "$1" --dir "$2" init "$3" --yes --from "$scratch/upstream" --servers 1 --backups none --kit-key "$scratch/kit-key" \
    --subnet 10.20.30.0/24 --proxmox pve.lab.test --git-url git@git.lab.test:home/lab.git
  "$1" --dir "$2" check --stack "$3" >&2
  git -C "$2" status --porcelain | (! grep . >&2) || { echo 'init did not commit these' >&2 && return 1; }
}
