apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: external-dns
  namespace: external-dns
spec:
  interval: 12h
  url: ${CHART_URL_PREFIX}kubernetes-sigs.github.io/external-dns
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: external-dns
  namespace: external-dns
spec:
  interval: 30m
  timeout: 10m
  chart:
    spec:
      chart: external-dns
      version: ${EXTERNAL_DNS_VERSION}
      sourceRef: {kind: HelmRepository, name: external-dns}
  install:
    crds: CreateReplace
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  upgrade:
    crds: CreateReplace
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  values:
    provider:
      name: cloudflare
    env:
      - name: CF_API_TOKEN
        valueFrom:
          secretKeyRef: {name: cloudflare, key: api-token}
    sources: [crd, gateway-httproute]
    # Only public apps get a name of their own; the wildcard covers the rest.
    extraArgs:
      - --gateway-name=public
      - --txt-wildcard-replacement=wildcard
    # It deletes only records that carry this owner, so stacks can share a zone.
    policy: sync
    txtOwnerId: ${CLUSTER_NAME}
    txtPrefix: owner.
    # The default changes in ExternalDNS 0.22.
    annotationPrefix: external-dns.alpha.kubernetes.io/
    resources:
      requests: {cpu: 10m, memory: 48Mi}
    serviceMonitor:
      enabled: true
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: external-dns
  namespace: external-dns
spec:
  groups:
    - name: external-dns
      rules:
        - alert: DNSNotSyncing
          expr: time() - external_dns_controller_last_sync_timestamp_seconds > 3600
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: ExternalDNS has not synced for an hour. Check its credentials for the DNS provider.
