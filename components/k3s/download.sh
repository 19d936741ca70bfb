# shellcheck shell=bash
# Puts a verified k3s binary beside the running one, which it does not touch.
set -euo pipefail
: "${URL:?}" "${VERSION:?}" "${SHA256?}" "${DOWNLOAD_TIMEOUT:?}"

asset=k3s arch=amd64
[[ $(uname -m) != aarch64 ]] || asset=k3s-arm64 arch=arm64
stage=/var/lib/coldstart/downloads
rm -rf "$stage"
mkdir -p "$stage"

if [[ -z $SHA256 ]]; then
  fetch "$URL/sha256sum-$arch.txt" "$stage/sums" "$DOWNLOAD_TIMEOUT"
  SHA256=$(awk -v asset="$asset" '$2 == asset { print $1 }' "$stage/sums")
  [[ -n $SHA256 ]] || fail "$URL/sha256sum-$arch.txt has no line for $asset, which $(uname -n) needs. Check versions.k3s and the mirrors setting"
fi
fetch "$URL/$asset" "$stage/k3s" "$DOWNLOAD_TIMEOUT" "$SHA256"
chmod 755 "$stage/k3s"

reported=$(timeout 30 "$stage/k3s" --version 2>&1) || fail "the binary from $URL does not run on $(uname -n); nothing was installed. Check versions.k3s and the mirrors setting. It says: $reported"
[[ $reported == *"$VERSION"* ]] || fail "the binary from $URL is not $VERSION; nothing was installed on $(uname -n). Check the mirrors setting. It says: $reported"
mv "$stage/k3s" "$stage/k3s-$VERSION"

# k3s unpacks itself at its first command. New nodes do that here, all at once, and not at their turn to join.
[[ -e /usr/local/bin/k3s ]] || timeout "$DOWNLOAD_TIMEOUT" "$stage/k3s-$VERSION" kubectl version --client >/dev/null 2>&1 || true
