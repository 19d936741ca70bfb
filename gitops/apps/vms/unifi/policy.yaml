# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  name: unifi
  namespace: unifi
spec:
  endpointSelector:
    matchLabels:
      app.kubernetes.io/name: unifi
  ingress:
    - fromEntities: [world, remote-node]
      toPorts:
        - ports: [{port: "8443", protocol: TCP}, {port: "8080", protocol: TCP}, {port: "3478", protocol: UDP}]
  egress:
    - toEndpoints:
        - matchLabels:
            k8s-app: kube-dns
            k8s:io.kubernetes.pod.namespace: kube-system
      toPorts:
        - ports: [{port: "53", protocol: UDP}, {port: "53", protocol: TCP}]
