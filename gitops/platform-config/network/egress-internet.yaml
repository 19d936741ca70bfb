# Opens the default-deny for DNS and the outside, and not for the LAN.
apiVersion: cilium.io/v2
kind: CiliumClusterwideNetworkPolicy
metadata:
  name: egress-class-internet
spec:
  endpointSelector:
    matchLabels:
      io.cilium.k8s.namespace.labels.${LABEL_PREFIX}/app-namespace: "true"
      ${LABEL_PREFIX}/egress-class: internet
  egress:
    - toEndpoints:
        - matchLabels:
            io.kubernetes.pod.namespace: kube-system
            k8s-app: kube-dns
      toPorts:
        - ports:
            - {port: "53", protocol: UDP}
            - {port: "53", protocol: TCP}
    - toCIDRSet:
        - cidr: 0.0.0.0/0
          except:
            - 10.0.0.0/8
            - 100.64.0.0/10
            - 169.254.0.0/16
            - 172.16.0.0/12
            - 192.168.0.0/16
            - ${NODE_CIDR}
