#!/bin/sh
# Hands its arguments to the lab, which answers as Proxmox's qm would.
exec curl --silent --fail-with-body --unix-socket "$HOME/qm.sock" --data-raw "$*" http://localhost/
