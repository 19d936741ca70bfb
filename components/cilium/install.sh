# shellcheck shell=bash
# Installs Cilium's chart with Helm, unless it is installed or Flux has taken it over.
set -euo pipefail
: "${RELEASE:?}" "${NAMESPACE:?}" "${REPOSITORY:?}" "${VERSION:?}" "${VALUES:?}" "${HELM_URL:?}" "${TIMEOUT:?}"

find_owner() {
  local crd
  owner=$(kc -n "$NAMESPACE" get secrets -l "owner=helm,name=$RELEASE,status in (deployed,superseded)" -o name) &&
    crd=$(kc get crd helmreleases.helm.toolkit.fluxcd.io --ignore-not-found -o name) || return 1
  [[ -z $crd ]] || owner+=$(kc get helmreleases.helm.toolkit.fluxcd.io -A --field-selector "metadata.name=$RELEASE" -o name)
}

owner=
within "$TIMEOUT" find_owner || fail "the API does not answer on $(uname -n), so Cilium was not touched. Run pulumi up again when it does"
[[ -z $owner ]] || exit 0

# Not under /tmp, which may be mounted noexec.
work=$(mktemp -d /var/lib/coldstart/helm.XXXXXX)
trap 'rm -rf "$work"' EXIT
platform=linux-amd64
[[ $(uname -m) != aarch64 ]] || platform=linux-arm64
fetch "$HELM_URL-$platform.tar.gz.sha256sum" "$work/sum" "$TIMEOUT"
sum=$(cut -d' ' -f1 "$work/sum")
fetch "$HELM_URL-$platform.tar.gz" "$work/helm.tar.gz" "$TIMEOUT" "${sum:-missing}"
tar -xzf "$work/helm.tar.gz" -C "$work" --no-same-owner "$platform/helm"
printf '%s' "$VALUES" >"$work/values.yaml"

# An install that was cut short leaves a record, and Helm will not reuse its name.
# With the record gone, it takes the objects over as they are, and no pod is stopped.
install_chart() {
  kc -n "$NAMESPACE" delete secret -l "owner=helm,name=$RELEASE" --ignore-not-found >/dev/null || return 1
  HOME=$work timeout "$TIMEOUT" "$work/$platform/helm" install "$RELEASE" cilium --repo "$REPOSITORY" --version "$VERSION" \
    --namespace "$NAMESPACE" --values "$work/values.yaml" --kubeconfig /etc/rancher/k3s/k3s.yaml >/dev/null && return 0
  # Another try helps only if the API went away.
  kc get --raw /readyz >/dev/null 2>&1 || return 1
  fail "Helm on $(uname -n) did not install Cilium $VERSION from $REPOSITORY. Check versions.cilium and mirrors.charts, then run pulumi up again"
}
within "$TIMEOUT" install_chart || fail "the API stopped answering on $(uname -n) while Cilium was being installed. Run pulumi up again when it is back"
