# What this project's platform installs.
charts:
  - names: [cilium]
    precedesFluxWhen: [kubeProxyReplacement]
    provides:
      # Its operator registers these when it starts, before the release is Ready.
      - kinds: [cilium.io]
    needs:
      - kinds: [gateway.networking.k8s.io/Gateway]
        when: [gatewayAPI.enabled]
      - kinds: [monitoring.coreos.com/ServiceMonitor]
        when:
          - prometheus.serviceMonitor.enabled
          - operator.prometheus.serviceMonitor.enabled
          - envoy.prometheus.serviceMonitor.enabled
          - hubble.metrics.serviceMonitor.enabled
          - hubble.relay.prometheus.serviceMonitor.enabled
  - names: [longhorn]
    provides:
      - kinds: [longhorn.io]
      - objects: [StorageClass/longhorn]
        unlessFalse: [persistence.createStorageClass]
    needs:
      - {kinds: [monitoring.coreos.com/ServiceMonitor], when: [metrics.serviceMonitor.enabled]}
      - {kinds: [gateway.networking.k8s.io/HTTPRoute], when: [httproute.enabled]}
  - names: [snapshot-controller]
    provides:
      - kinds: [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io]
        unlessFalse: [installCRDs]
    needs:
      - {kinds: [monitoring.coreos.com/ServiceMonitor], when: [controller.serviceMonitor.create]}
  - names: [cert-manager]
    provides:
      - kinds: [cert-manager.io, acme.cert-manager.io]
        when: [crds.enabled, installCRDs]
    needs:
      - {kinds: [monitoring.coreos.com/ServiceMonitor], when: [prometheus.servicemonitor.enabled]}
      - {kinds: [monitoring.coreos.com/PodMonitor], when: [prometheus.podmonitor.enabled]}
      - {kinds: [gateway.networking.k8s.io/Gateway], when: [config.gatewayAPI.enabled, config.enableGatewayAPI]}
  - names: [external-dns]
    crdsFolder: true
    provides:
      - kinds: [externaldns.k8s.io]
    needs:
      - {kinds: [monitoring.coreos.com/ServiceMonitor], when: [serviceMonitor.enabled]}
  - names: [prometheus-operator-crds]
    provides:
      - kinds: [monitoring.coreos.com]
  - names: [kube-prometheus-stack]
    crdsFolder: true
    provides:
      - {kinds: [monitoring.coreos.com], unlessFalse: [crds.enabled]}
    needs:
      - kinds: [monitoring.coreos.com/Prometheus]
      - kinds: [gateway.networking.k8s.io/HTTPRoute]
        when: [prometheus.route.main.enabled, alertmanager.route.main.enabled, grafana.route.main.enabled]
  - names: [loki]
    needs:
      - {kinds: [monitoring.coreos.com/ServiceMonitor], when: [monitoring.serviceMonitor.enabled]}
  - names: [alloy]
    crdsFolder: true
    provides:
      - {kinds: [monitoring.grafana.com/PodLogs], unlessFalse: [crds.create]}
    needs:
      - {kinds: [monitoring.coreos.com/ServiceMonitor], when: [serviceMonitor.enabled]}
  - names: [velero]
    crdsFolder: true
    provides:
      - kinds: [velero.io]
  - names: [cloudnative-pg]
    provides:
      - {kinds: [postgresql.cnpg.io], unlessFalse: [crds.create]}
    needs:
      - {kinds: [monitoring.coreos.com/PodMonitor], when: [monitoring.podMonitorEnabled]}
  - names: [oauth2-proxy]
    needs:
      - {kinds: [monitoring.coreos.com/ServiceMonitor], when: [metrics.serviceMonitor.enabled]}
      - {kinds: [gateway.networking.k8s.io/HTTPRoute], when: [gatewayApi.enabled]}
  - names: [headlamp]
    needs:
      - {kinds: [gateway.networking.k8s.io/HTTPRoute], when: [httpRoute.enabled]}
  - names: [kyverno]
    provides:
      - kinds: [kyverno.io, "*.kyverno.io", wgpolicyk8s.io]
        unlessFalse: [crds.install]
    needs:
      - kinds: [monitoring.coreos.com/ServiceMonitor]
        when:
          - admissionController.serviceMonitor.enabled
          - backgroundController.serviceMonitor.enabled
          - cleanupController.serviceMonitor.enabled
          - reportsController.serviceMonitor.enabled

remotes:
  - url: github.com/kubevirt/kubevirt/releases/download/*/kubevirt-operator.yaml
    kinds: [kubevirt.io/KubeVirt]
    objects: [Namespace/kubevirt]
  - url: github.com/kubevirt/containerized-data-importer/releases/download/*/cdi-operator.yaml
    kinds: [cdi.kubevirt.io/CDI]
    objects: [Namespace/cdi]
  - url: raw.githubusercontent.com/keycloak/keycloak-k8s-resources/*/kubernetes/kubernetes.yml
  - url: raw.githubusercontent.com/keycloak/keycloak-k8s-resources/*/kubernetes/keycloaks.k8s.keycloak.org-v1.yml
    kinds: [k8s.keycloak.org/Keycloak]
  - url: raw.githubusercontent.com/keycloak/keycloak-k8s-resources/*/kubernetes/keycloakrealmimports.k8s.keycloak.org-v1.yml
    kinds: [k8s.keycloak.org/KeycloakRealmImport]
  - url: raw.githubusercontent.com/keycloak/keycloak-k8s-resources/*/kubernetes/keycloakoidcclients.k8s.keycloak.org-v1.yml
    kinds: [k8s.keycloak.org/KeycloakOIDCClient]
  - url: raw.githubusercontent.com/keycloak/keycloak-k8s-resources/*/kubernetes/keycloaksamlclients.k8s.keycloak.org-v1.yml
    kinds: [k8s.keycloak.org/KeycloakSAMLClient]

operators:
  - kind: cdi.kubevirt.io/CDI
    kinds: [cdi.kubevirt.io, forklift.cdi.kubevirt.io]
    healthy: status.phase == 'Deployed'
  - kind: kubevirt.io/KubeVirt
    kinds:
      - kubevirt.io
      - backup.kubevirt.io
      - clone.kubevirt.io
      - export.kubevirt.io
      - instancetype.kubevirt.io
      - migrations.kubevirt.io
      - plugin.kubevirt.io
      - pool.kubevirt.io
      - snapshot.kubevirt.io
      - template.kubevirt.io
    healthy: status.phase == 'Deployed'
  - kind: cert-manager.io/Certificate
    secrets: ["{spec.secretName}"]
  - kind: postgresql.cnpg.io/Cluster
    healthy: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    secrets:
      - "{metadata.name}-app"
      - "{metadata.name}-ca"
      - "{metadata.name}-replication"
      - "{metadata.name}-server"
      - "{metadata.name}-superuser"
  - kind: k8s.keycloak.org/Keycloak
    healthy: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    secrets: ["{metadata.name}-initial-admin"]

clusterScoped:
  - cdi.kubevirt.io/CDI
  - cdi.kubevirt.io/CDIConfig
  - cdi.kubevirt.io/ObjectTransfer
  - cdi.kubevirt.io/StorageProfile
  - cilium.io/CiliumCIDRGroup
  - cilium.io/CiliumEgressGatewayPolicy
  - cilium.io/CiliumL2AnnouncementPolicy
  - cilium.io/CiliumLoadBalancerIPPool
  - cilium.io/CiliumClusterwideNetworkPolicy
  - cert-manager.io/ClusterIssuer
  - gateway.networking.k8s.io/GatewayClass
  - groupsnapshot.storage.k8s.io/VolumeGroupSnapshotClass
  - groupsnapshot.storage.k8s.io/VolumeGroupSnapshotContent
  - instancetype.kubevirt.io/VirtualMachineClusterInstancetype
  - instancetype.kubevirt.io/VirtualMachineClusterPreference
  - kyverno.io/ClusterCleanupPolicy
  - kyverno.io/ClusterPolicy
  - kyverno.io/GlobalContextEntry
  - migrations.kubevirt.io/MigrationPolicy
  - policies.kyverno.io/DeletingPolicy
  - policies.kyverno.io/GeneratingPolicy
  - policies.kyverno.io/ImageValidatingPolicy
  - policies.kyverno.io/MutatingPolicy
  - policies.kyverno.io/ValidatingPolicy
  - postgresql.cnpg.io/ClusterImageCatalog
  - reports.kyverno.io/ClusterEphemeralReport
  - snapshot.storage.k8s.io/VolumeSnapshotClass
  - snapshot.storage.k8s.io/VolumeSnapshotContent
  - wgpolicyk8s.io/ClusterPolicyReport
