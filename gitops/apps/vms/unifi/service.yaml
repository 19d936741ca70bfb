# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: v1
kind: Service
metadata:
  name: unifi
  namespace: unifi
spec:
  selector:
    app.kubernetes.io/name: unifi
  ports:
    - name: web
      port: 8443
      protocol: TCP
    - name: inform
      port: 8080
      protocol: TCP
    - name: stun
      port: 3478
      protocol: UDP
---
apiVersion: v1
kind: Service
metadata:
  name: unifi-lan
  namespace: unifi
  annotations:
    lbipam.cilium.io/ips: ${LB_ADDRESS_3}
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10]
  allocateLoadBalancerNodePorts: false
  selector:
    app.kubernetes.io/name: unifi
  ports:
    - name: web
      port: 8443
      protocol: TCP
    - name: inform
      port: 8080
      protocol: TCP
    - name: stun
      port: 3478
      protocol: UDP
