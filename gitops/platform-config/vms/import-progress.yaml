# CDI asks each importer how far it is, which the default-deny would stop.
apiVersion: cilium.io/v2
kind: CiliumClusterwideNetworkPolicy
metadata:
  name: import-progress
spec:
  endpointSelector:
    matchLabels:
      io.cilium.k8s.namespace.labels.${LABEL_PREFIX}/app-namespace: "true"
      cdi.kubevirt.io: importer
  ingress:
    - fromEndpoints:
        - matchLabels:
            io.kubernetes.pod.namespace: cdi
            cdi.kubevirt.io: cdi-deployment
      toPorts:
        - ports:
            - {port: "8443", protocol: TCP}
