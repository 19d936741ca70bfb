# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: whoami
  namespace: whoami
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: whoami
  template:
    metadata:
      labels:
        ${LABEL_PREFIX}/auth-mode: forward-auth
        ${LABEL_PREFIX}/egress-class: internet
        app.kubernetes.io/name: whoami
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: whoami
          image: docker.io/traefik/whoami:v1.11.0
          args:
            - --port=8080
          ports:
            - name: http-8080
              containerPort: 8080
              protocol: TCP
          readinessProbe:
            httpGet: {path: /health, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
