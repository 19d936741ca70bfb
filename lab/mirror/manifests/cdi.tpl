apiVersion: v1
kind: Namespace
metadata:
  name: cdi
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cdi-operator, namespace: cdi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cdi-operator, namespace: cdi}
spec:
  selector:
    matchLabels: {name: cdi-operator}
  template:
    metadata:
      labels: {name: cdi-operator}
    spec:
      serviceAccountName: cdi-operator
      containers:
        - {name: cdi-operator, image: "quay.io/kubevirt/cdi-operator:v{{ . }}"}
