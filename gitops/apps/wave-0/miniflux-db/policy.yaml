# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  name: miniflux-db
  namespace: miniflux-db
spec:
  endpointSelector:
    matchLabels:
      app.kubernetes.io/name: miniflux-db
  ingress:
    - fromEndpoints:
        - matchLabels:
            app.kubernetes.io/name: miniflux
            k8s:io.kubernetes.pod.namespace: miniflux
      toPorts:
        - ports: [{port: "5432", protocol: TCP}]
  egress:
    - toEndpoints:
        - matchLabels:
            k8s-app: kube-dns
            k8s:io.kubernetes.pod.namespace: kube-system
      toPorts:
        - ports: [{port: "53", protocol: UDP}, {port: "53", protocol: TCP}]
