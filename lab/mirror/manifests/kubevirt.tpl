apiVersion: v1
kind: Namespace
metadata:
  name: kubevirt
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubevirt-operator, namespace: kubevirt}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: virt-operator, namespace: kubevirt}
spec:
  selector:
    matchLabels: {name: virt-operator}
  template:
    metadata:
      labels: {name: virt-operator}
    spec:
      serviceAccountName: kubevirt-operator
      containers:
        - {name: virt-operator, image: "quay.io/kubevirt/virt-operator:v{{ . }}"}
