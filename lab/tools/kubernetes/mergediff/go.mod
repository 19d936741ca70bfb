// The Kubernetes provider hands this library's sets to kubectl, which has moved on to v6. This module makes them the same types.
module sigs.k8s.io/structured-merge-diff/v4

go 1.26.0
