#!/bin/bash
# Runs k3s's runc, for a container that can change nothing of the host's kernel, even if it is privileged.
# With no path of its own, its cgroups go below the machine's, and runc passes over one that is read-only.
set -euo pipefail

previous=
for word; do
  if [[ $previous == --bundle ]]; then
    jq 'del(.linux.cgroupsPath, .linux.resources.memory, .linux.resources.hugepageLimits, .linux.resources.unified)
      | .linux.readonlyPaths += ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"]
      | (.mounts[] | select(.type == "sysfs" or .type == "cgroup") | .options) |= . - ["rw"] + ["ro"]' \
      "$word/config.json" >"$word/config.new"
    mv "$word/config.new" "$word/config.json"
  fi
  previous=$word
done
exec runc "$@"
