# As upstream, it has no Namespace and sets none.
apiVersion: v1
kind: ServiceAccount
metadata: {name: keycloak-operator}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: keycloak-operator}
spec:
  selector:
    matchLabels: {name: keycloak-operator}
  template:
    metadata:
      labels: {name: keycloak-operator}
    spec:
      serviceAccountName: keycloak-operator
      containers:
        - {name: keycloak-operator, image: "quay.io/keycloak/keycloak-operator:{{ . }}"}
