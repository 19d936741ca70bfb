// Kyverno logs in to Azure's registries with a package that the release of fluxcd/pkg/oci which Flux needs no longer has.
module github.com/fluxcd/pkg/oci/auth/azure

go 1.26.0
