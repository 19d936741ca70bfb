apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: wildcard
  namespace: gateway
spec:
  secretName: wildcard-tls
  dnsNames:
    - "*.${DOMAIN}"
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef:
    kind: ClusterIssuer
    name: ${CERT_ISSUER}
