# shellcheck shell=bash
# Deletes the claims that are about to be restored, since Velero skips one that
# exists. Their volumes stay. On a rebuilt cluster there are none.
set -euo pipefail
: "${CLAIMS:?}" "${DRAIN_TIMEOUT:?}"

here() { within 60 kc -n "$namespace" "$@"; }

# Prints the names of the objects on standard input whose pods mount the claim.
mounting() {
  jq -r --arg claim "$name" '.items[] | .metadata.name as $owner | .spec as $spec
    | select(any(($spec.template.spec // $spec).volumes[]?; (.persistentVolumeClaim.claimName // .dataVolume.name) == $claim)
      or any($spec.volumeClaimTemplates[]?; "\(.metadata.name)-\($owner)-" as $stem | $claim | startswith($stem)))
    | "\(.kind)/\($owner) \($spec.replicas // 0)"'
}

# Flux does not manage a count of replicas that its manifest leaves out, so it is noted for later.
stop_workloads() {
  local users object replicas
  users=$(here get deployments,statefulsets -o json | mounting)
  while read -r object replicas; do
    ((${replicas:-0} > 0)) || continue
    here patch "$object" --type merge -p "{\"metadata\":{\"annotations\":{\"coldstart.dev/replicas\":\"$replicas\"}},\"spec\":{\"replicas\":0}}"
  done <<<"$users"
}

# Flux makes these again, and they adopt the restored claim.
delete_owners() {
  local owner machines
  owner=$(jq -r '.metadata.ownerReferences[]? | select(.kind == "Cluster" or .kind == "DataVolume")
    | "\(.kind).\(.apiVersion | split("/")[0])/\(.name)"' <<<"$claim")
  if [[ $owner == DataVolume.* ]]; then
    machines=$(here get virtualmachines.kubevirt.io -o json | mounting | cut -d' ' -f1)
    for machine in $machines; do here delete "$machine" --ignore-not-found --wait=false; done
  fi
  [[ -z $owner ]] || here delete "$owner" --ignore-not-found --wait=false
}

gone() {
  local left
  left=$(here get persistentvolumeclaim "$name" --ignore-not-found -o name) && [[ -z $left ]]
}

for pair in $CLAIMS; do
  namespace=${pair%/*} name=${pair#*/}
  claim=$(here get persistentvolumeclaim "$name" --ignore-not-found -o json)
  # After a failover, a database may have no instance of that number. It must go all the same.
  if [[ -z $claim && $name =~ ^(.+)-[0-9]+$ ]]; then
    claim=$(here get persistentvolumeclaims -l "cnpg.io/cluster=${BASH_REMATCH[1]}" -o json | jq -c '.items[0] // empty')
  fi
  [[ -n $claim ]] || continue
  volume=$(jq -r '.spec.volumeName // ""' <<<"$claim")
  # The platform's classes retain, but one of the user's own may not.
  [[ -z $volume ]] || within 60 kc patch persistentvolume "$volume" --type merge -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'
  stop_workloads
  delete_owners
  here delete persistentvolumeclaim "$name" --ignore-not-found --wait=false
done

for pair in $CLAIMS; do
  namespace=${pair%/*} name=${pair#*/}
  within "$DRAIN_TIMEOUT" gone ||
    fail "the claim $pair is still in use after ${DRAIN_TIMEOUT}s; stop what mounts it: $(here get pods -o json | mounting | cut -d' ' -f1 | xargs)"
done
