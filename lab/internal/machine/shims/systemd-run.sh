#!/bin/bash
# Runs a command apart from the caller's session, as a transient service would be.
while [[ ${1:-} == -* ]]; do
  if [[ $1 != --quiet && $1 != --collect ]]; then
    echo "the lab's systemd-run has no option $1" >&2
    exit 1
  fi
  shift
done
setsid --fork "$@" </dev/null >>/var/log/journal/transient.log 2>&1
