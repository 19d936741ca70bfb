crds: {}
