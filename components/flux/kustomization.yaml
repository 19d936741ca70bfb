apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [install.yaml]
patches:
  # By default a tier or release rechecks its dependencies only every 30 seconds.
  - target: {kind: Deployment, name: "(kustomize|helm)-controller"}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --requeue-dependency=3s}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=10}
  # A new tier gets its finalizer, and then waits for this delay. The tiers follow one another, so the default of 750 ms adds up.
  - target: {kind: Deployment, name: kustomize-controller}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --min-retry-delay=100ms}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--feature-gates=StrictPostBuildSubstitutions=true,CancelHealthCheckOnNewRevision=true"}
  # The probe leaves the port that serves the repository, which a network policy then closes to the node.
  - target: {kind: Deployment, name: source-controller}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/readinessProbe/httpGet, value: {path: /readyz, port: 9440}}
      - {op: add, path: /spec/template/metadata/labels/coldstart~1closed-to-nodes, value: "true"}
