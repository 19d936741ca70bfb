k8sServiceHost: ""
k8sServicePort: ""
kubeProxyReplacement: "false"
rollOutCiliumPods: false
tolerations: [{operator: Exists}]
updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}
ipam: {mode: cluster-pool}
bpf: {masquerade: false}
l2announcements: {enabled: false}
egressGateway: {enabled: false}
gatewayAPI: {enabled: false, gatewayClass: {create: auto}}
prometheus: {serviceMonitor: {enabled: false}}
operator:
  replicas: 2
  rollOutPods: false
  tolerations: [{operator: Exists}]
  prometheus: {serviceMonitor: {enabled: false}}
envoy: {prometheus: {serviceMonitor: {enabled: false}}}
hubble:
  enabled: true
  metrics: {serviceMonitor: {enabled: false}}
  relay: {enabled: false}
  ui: {enabled: false}
