name: coldstart
description: A Flux-managed, highly available k3s cluster on Proxmox that converges from cold
runtime: go
