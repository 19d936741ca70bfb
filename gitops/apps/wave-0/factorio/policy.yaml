# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  name: factorio
  namespace: factorio
spec:
  endpointSelector:
    matchLabels:
      app.kubernetes.io/name: factorio
  ingress:
    - fromEntities: [world, remote-node]
      toPorts:
        - ports: [{port: "34197", protocol: UDP}]
  egress:
    - toEndpoints:
        - matchLabels:
            k8s-app: kube-dns
            k8s:io.kubernetes.pod.namespace: kube-system
      toPorts:
        - ports: [{port: "53", protocol: UDP}, {port: "53", protocol: TCP}]
