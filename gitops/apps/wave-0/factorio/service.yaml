# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: v1
kind: Service
metadata:
  name: factorio
  namespace: factorio
spec:
  selector:
    app.kubernetes.io/name: factorio
  ports:
    - name: game
      port: 34197
      protocol: UDP
---
apiVersion: v1
kind: Service
metadata:
  name: factorio-lan
  namespace: factorio
  annotations:
    lbipam.cilium.io/ips: ${LB_ADDRESS_2}
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10]
  allocateLoadBalancerNodePorts: false
  selector:
    app.kubernetes.io/name: factorio
  ports:
    - name: game
      port: 34197
      protocol: UDP
