# Operators that are common in home labs. Unlike those in platform.yaml, these
# entries are not tested against the charts. An entry with only names says that
# the chart brings no CRDs.
charts:
  # Secrets and certificates
  - names: [external-secrets]
    provides: [{kinds: [external-secrets.io, generators.external-secrets.io], unlessFalse: [installCRDs]}]
  - {names: [sealed-secrets], crdsFolder: true, provides: [{kinds: [bitnami.com/SealedSecret]}]}
  - {names: [connect], crdsFolder: true, provides: [{kinds: [onepassword.com]}]}
  - {names: [vault-secrets-operator], provides: [{kinds: [secrets.hashicorp.com]}]}
  - names: [trust-manager]
    provides: [{kinds: [trust.cert-manager.io], unlessFalse: [crds.enabled]}]
    needs: [{kinds: [cert-manager.io/Certificate], unlessFalse: [app.webhook.tls.certManager.enabled]}]

  # Networking
  - {names: [metallb], provides: [{kinds: [metallb.io], unlessFalse: [crds.enabled]}]}
  - {names: [multus], provides: [{kinds: [k8s.cni.cncf.io]}]}
  - {names: [tailscale-operator], provides: [{kinds: [tailscale.com], unlessFalse: [installCRDs]}]}
  - {names: [traefik], crdsFolder: true, provides: [{kinds: [traefik.io, traefik.containo.us, hub.traefik.io]}]}
  - {names: [traefik-crds], provides: [{kinds: [traefik.io]}]}
  - names: [gateway-helm, envoy-gateway]
    crdsFolder: true
    provides: [{kinds: [gateway.envoyproxy.io, gateway.networking.k8s.io], unlessFalse: [crds.enabled]}]
  - names: [gateway-crds-helm]
    provides:
      - {kinds: [gateway.envoyproxy.io], when: [crds.envoyGateway.enabled]}
      - {kinds: [gateway.networking.k8s.io], when: [crds.gatewayAPI.enabled]}
  - {names: [ai-gateway-crds-helm], provides: [{kinds: [aigateway.envoyproxy.io]}]}
  - {names: [kgateway-crds], provides: [{kinds: [gateway.kgateway.dev]}]}
  - {names: [base], from: istio, provides: [{kinds: ["*.istio.io"]}]}
  - {names: [aws-load-balancer-controller], crdsFolder: true, provides: [{kinds: [elbv2.k8s.aws]}]}
  - names: [tigera-operator]
    provides:
      - kinds: [operator.tigera.io, crd.projectcalico.org]
      - {objects: [Namespace/calico-system], unlessFalse: [installation.enabled]}

  # Storage and backup
  - {names: [rook-ceph], provides: [{kinds: [ceph.rook.io, csi.ceph.io, objectbucket.io], unlessFalse: [crds.enabled]}]}
  - {names: [rook-ceph-cluster], needs: [{kinds: [ceph.rook.io/CephCluster]}]}
  - {names: [openebs], provides: [{kinds: [openebs.io, "*.openebs.io"]}]}
  - {names: [piraeus, piraeus-operator], provides: [{kinds: [piraeus.io], when: [installCRDs]}]}
  - {names: [topolvm], provides: [{kinds: [topolvm.io]}]}
  - {names: [volsync, volsync-perfectra1n], provides: [{kinds: [volsync.backube], unlessFalse: [manageCRDs]}]}
  - {names: [kopiur], provides: [{kinds: [kopiur.home-operations.com]}]}
  - {names: [k8up], provides: [{kinds: [k8up.io]}]}

  # Databases and queues
  - names: [plugin-barman-cloud]
    provides: [{kinds: [barmancloud.cnpg.io], unlessFalse: [crds.create]}]
    needs: [{kinds: [cert-manager.io/Certificate]}]
  - {names: [pgo], provides: [{kinds: [postgres-operator.crunchydata.com]}]}
  - {names: [postgres-operator], provides: [{kinds: [acid.zalan.do]}]}
  - {names: [mariadb-operator-crds], provides: [{kinds: [k8s.mariadb.com]}]}
  - {names: [community-operator, mongodb-kubernetes], provides: [{kinds: [mongodbcommunity.mongodb.com]}]}
  - {names: [dragonfly-operator], provides: [{kinds: [dragonflydb.io]}]}
  - {names: [emqx-operator], provides: [{kinds: [apps.emqx.io]}]}
  - {names: [strimzi-kafka-operator], crdsFolder: true, provides: [{kinds: ["*.strimzi.io"]}]}
  - {names: [eck-operator, eck-operator-crds], provides: [{kinds: ["*.k8s.elastic.co"], unlessFalse: [installCRDs]}]}

  # Observability
  - {names: [grafana-operator], provides: [{kinds: [grafana.integreatly.org]}]}
  - names: [victoria-metrics-operator, victoria-metrics-operator-crds, victoria-metrics-k8s-stack]
    provides: [{kinds: [operator.victoriametrics.com], unlessFalse: [victoria-metrics-operator.enabled]}]
  - {names: [opentelemetry-operator], provides: [{kinds: [opentelemetry.io], unlessFalse: [crds.create]}]}
  - {names: [silence-operator], provides: [{kinds: [observability.giantswarm.io, monitoring.giantswarm.io]}]}
  - {names: [kiali-operator], provides: [{kinds: [kiali.io]}]}
  - {names: [tetragon], provides: [{kinds: [cilium.io/TracingPolicy, cilium.io/TracingPolicyNamespaced]}]}

  # Cluster management
  - {names: [flux-operator], provides: [{kinds: [fluxcd.controlplane.io], unlessFalse: [installCRDs]}]}
  - {names: [flux-instance], needs: [{kinds: [fluxcd.controlplane.io/FluxInstance]}]}
  - {names: [tofu-controller, tf-controller], provides: [{kinds: [infra.contrib.fluxcd.io]}]}
  - {names: [crossplane], provides: [{kinds: [apiextensions.crossplane.io, pkg.crossplane.io]}]}
  - {names: [karpenter, karpenter-crd], crdsFolder: true, provides: [{kinds: [karpenter.sh, karpenter.k8s.aws]}]}
  - {names: [keda], provides: [{kinds: [keda.sh, eventing.keda.sh], unlessFalse: [crds.install]}]}
  - {names: [vpa, vertical-pod-autoscaler], provides: [{kinds: [autoscaling.k8s.io]}]}
  - {names: [gatekeeper], provides: [{kinds: [config.gatekeeper.sh, mutations.gatekeeper.sh, templates.gatekeeper.sh]}]}
  - {names: [node-feature-discovery], crdsFolder: true, provides: [{kinds: [nfd.k8s-sigs.io]}]}
  - {names: [intel-device-plugins-operator], provides: [{kinds: [deviceplugin.intel.com]}]}
  - {names: [gpu-operator], provides: [{kinds: [nvidia.com]}]}
  - {names: [system-upgrade-controller], provides: [{kinds: [upgrade.cattle.io]}]}
  - {names: [tuppr], provides: [{kinds: [tuppr.home-operations.com]}]}
  - {names: [renovate-operator], provides: [{kinds: [renovate-operator.mogenius.com]}]}
  - {names: [gha-runner-scale-set-controller], provides: [{kinds: [actions.github.com]}]}
  - {names: [gha-runner-scale-set], needs: [{kinds: [actions.github.com/AutoscalingRunnerSet]}]}

  - names: [app-template, coredns, descheduler, grafana, ingress-nginx, metrics-server, podinfo, reflector, reloader, spegel]

remotes:
  - {url: github.com/kubernetes-sigs/gateway-api, kinds: [gateway.networking.k8s.io]}
  - {url: raw.githubusercontent.com/kubernetes-sigs/gateway-api, kinds: [gateway.networking.k8s.io]}
  - url: github.com/kubernetes-csi/external-snapshotter/client/config/crd
    kinds: [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io]
  - url: github.com/kubernetes-csi/external-snapshotter/deploy
  - {url: github.com/cert-manager/cert-manager/releases/download, kinds: [cert-manager.io, acme.cert-manager.io]}
  - {url: github.com/prometheus-operator/prometheus-operator, kinds: [monitoring.coreos.com]}
  - {url: github.com/metallb/metallb, kinds: [metallb.io], objects: [Namespace/metallb-system]}
  - {url: raw.githubusercontent.com/metallb/metallb, kinds: [metallb.io], objects: [Namespace/metallb-system]}
  - {url: github.com/rancher/system-upgrade-controller/releases/download/*/crd.yaml, kinds: [upgrade.cattle.io]}
  - url: github.com/rancher/system-upgrade-controller/releases/download/*/system-upgrade-controller.yaml
    objects: [Namespace/system-upgrade]
  - {url: github.com/cloudnative-pg/cloudnative-pg, kinds: [postgresql.cnpg.io]}
  - {url: github.com/cloudnative-pg/plugin-barman-cloud, kinds: [barmancloud.cnpg.io]}
  - {url: github.com/external-secrets/external-secrets, kinds: [external-secrets.io, generators.external-secrets.io]}
  - {url: github.com/grafana/grafana-operator, kinds: [grafana.integreatly.org]}
  - {url: github.com/kyverno/kyverno, kinds: [kyverno.io, "*.kyverno.io"]}
  - {url: github.com/tailscale/tailscale/cmd/k8s-operator, kinds: [tailscale.com]}
  - {url: github.com/victoriametrics/operator, kinds: [operator.victoriametrics.com]}
  - {url: ghcr.io/kyverno/manifests/kyverno, kinds: [kyverno.io, "*.kyverno.io"], objects: [Namespace/kyverno]}
  - url: ghcr.io/fluxcd/flux-manifests
  - url: github.com/fluxcd/flux2

operators:
  - kind: external-secrets.io/ExternalSecret
    secrets: ["{spec.target.name}", "{metadata.name}"]
  - kind: bitnami.com/SealedSecret
    secrets: ["{metadata.name}"]
  - kind: onepassword.com/OnePasswordItem
    secrets: ["{metadata.name}"]
  - kind: objectbucket.io/ObjectBucketClaim
    secrets: ["{metadata.name}"]
    configMaps: ["{metadata.name}"]

clusterScoped:
  - external-secrets.io/ClusterExternalSecret
  - external-secrets.io/ClusterSecretStore
  - nfd.k8s-sigs.io/NodeFeatureRule
