apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: private-ca
  namespace: cert-manager
spec:
  isCA: true
  commonName: ${CLUSTER_NAME} CA
  secretName: private-ca
  duration: 87600h
  renewBefore: 8760h
  # Browsers that were told to trust this CA keep doing so after a renewal.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: ClusterIssuer, name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: private
spec:
  ca:
    secretName: private-ca
