#!/usr/bin/env bash
# Builds the release archives from the last commit of the repository in the current folder. Its arguments go to go build.
# VERSION defaults to git describe, TARGETS to all four, and OUT, where the archives go, to dist.
set -euo pipefail

all_targets="linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"
# internal/scaffold embeds the project from here.
bundle=internal/scaffold/release/coldstart.bundle

refuse() {
	echo "dist: $1" >&2
	exit 1
}

# These would otherwise fail only after minutes of compiling.
read -ra targets <<<"${TARGETS:-$all_targets}"
for target in "${targets[@]}"; do
	[[ " $all_targets " == *" $target "* ]] || refuse "$target is not a target; choose from $all_targets"
done
[[ $(git rev-parse --is-shallow-repository) == false ]] ||
	refuse "a release carries the project's history; build it in a full git clone, or run git fetch --unshallow"
version=${VERSION:-$(git describe --tags --match='v*' --always)}
[[ $version =~ ^[0-9A-Za-z][0-9A-Za-z.+_-]*$ ]] || refuse "$version cannot be part of a file's name; use a version such as v1.2.3"
[[ -z $(git status --porcelain) ]] || echo "dist: uncommitted changes are left out" >&2

mkdir -p "${OUT:=dist}"
out=$(cd "$OUT" && pwd)
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
# From a clone, so that the command and the project that it carries are the same commit.
git clone --quiet . "$source"
git -C "$source" bundle create --quiet "$bundle" HEAD --tags

archives=()
for target in "${targets[@]}"; do
	archive=coldstart-$version-${target/\//-}.tar.gz
	CGO_ENABLED=0 GOWORK=off GOOS=${target%/*} GOARCH=${target#*/} \
		go -C "$source" build -buildvcs=false -ldflags="-s -w -X main.version=$version" -o coldstart "$@" ./cmd/coldstart
	# An archive by git says nothing of the machine or the moment that made it.
	git -C "$source" -c tar.umask=022 archive --output="$out/$archive" --add-file=coldstart --add-file="$bundle" HEAD LICENSE
	archives+=("$archive")
	echo "$OUT/$archive"
done
(cd "$out" && shasum --algorithm 256 "${archives[@]}" >SHA256SUMS)
