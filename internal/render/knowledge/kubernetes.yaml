# What every cluster that runs Flux has.
before:
  kinds:
    - admissionregistration.k8s.io
    - apiextensions.k8s.io
    - apiregistration.k8s.io
    - apps
    - autoscaling
    - batch
    - certificates.k8s.io
    - coordination.k8s.io
    - discovery.k8s.io
    - events.k8s.io
    - flowcontrol.apiserver.k8s.io
    - networking.k8s.io
    - node.k8s.io
    - policy
    - rbac.authorization.k8s.io
    - resource.k8s.io
    - scheduling.k8s.io
    - storage.k8s.io
    - "*.toolkit.fluxcd.io"
    - source.extensions.fluxcd.io
  objects:
    - Namespace/default
    - Namespace/flux-system
    - Namespace/kube-node-lease
    - Namespace/kube-public
    - Namespace/kube-system

# Built-in kinds that are newer than kustomize's schema.
clusterScoped:
  - admissionregistration.k8s.io
  - flowcontrol.apiserver.k8s.io
  - networking.k8s.io/ServiceCIDR
  - resource.k8s.io/DeviceClass
  - storage.k8s.io/VolumeAttributesClass
