# A LAN address in public DNS: names work at home with no local resolver to set up.
apiVersion: externaldns.k8s.io/v1alpha1
kind: DNSEndpoint
metadata:
  name: wildcard
  namespace: external-dns
spec:
  endpoints:
    - dnsName: "*.${DOMAIN}"
      recordType: A
      targets:
        - ${GATEWAY_VIP}
