name: own-machines
description: A k3s control plane on existing machines, from coldstart's components
runtime: go
