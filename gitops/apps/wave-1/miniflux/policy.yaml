# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  name: miniflux
  namespace: miniflux
spec:
  endpointSelector:
    matchLabels:
      app.kubernetes.io/name: miniflux
  ingress:
    - fromEntities: [ingress]
      toPorts:
        - ports: [{port: "8080", protocol: TCP}]
  egress:
    - toEndpoints:
        - matchLabels:
            k8s-app: kube-dns
            k8s:io.kubernetes.pod.namespace: kube-system
      toPorts:
        - ports: [{port: "53", protocol: UDP}, {port: "53", protocol: TCP}]
    - toEndpoints:
        - matchLabels:
            app.kubernetes.io/name: miniflux-db
            k8s:io.kubernetes.pod.namespace: miniflux-db
      toPorts:
        - ports: [{port: "5432", protocol: TCP}]
