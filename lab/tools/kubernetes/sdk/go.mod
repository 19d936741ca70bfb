// The Kubernetes provider imports its own Go SDK for four component resources, which this project does not use.
// That SDK is a third of the provider's source and most of its compile time. This module declares the few names
// that the provider needs from it, so that those four refuse to run and everything else is unchanged.
module github.com/pulumi/pulumi-kubernetes/sdk/v4

go 1.26.0
