name: coldstart
description: A Flux-managed, highly available k3s cluster on Proxmox that converges from cold
# An older CLI builds a replaced VM from the image that its predecessor had, which may be gone.
requiredPulumiVersion: ">=3.249.0"
runtime:
  name: go
  options:
    # Kept between runs, so that Go links the program only when it has changed.
    buildTarget: bin/program
template:
  displayName: k3s, Cilium and Flux on Proxmox
  description: A highly available home lab that converges from cold. Keep the project name coldstart.
  quickstart: Run `go run ./cmd/coldstart init NAME` to make your stack. See docs/getting-started.md.
