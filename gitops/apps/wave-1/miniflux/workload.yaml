# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: miniflux
  namespace: miniflux
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: miniflux
  template:
    metadata:
      labels:
        ${LABEL_PREFIX}/auth-mode: native
        ${LABEL_PREFIX}/egress-class: internet
        app.kubernetes.io/name: miniflux
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: miniflux
          image: docker.io/miniflux/miniflux:2.2.16
          env:
            - name: ADMIN_PASSWORD
              valueFrom:
                secretKeyRef: {name: miniflux-secrets, key: ADMIN_PASSWORD}
            - name: DB_PASSWORD
              valueFrom:
                secretKeyRef: {name: miniflux-secrets, key: DB_PASSWORD}
            - name: ADMIN_USERNAME
              value: admin
            - name: BASE_URL
              value: https://feeds.${DOMAIN}
            - name: CREATE_ADMIN
              value: "1"
            - name: DATABASE_URL
              value: postgres://miniflux:$$(DB_PASSWORD)@miniflux-db.miniflux-db/miniflux?sslmode=disable
            - name: RUN_MIGRATIONS
              value: "1"
          ports:
            - name: http-8080
              containerPort: 8080
              protocol: TCP
          readinessProbe:
            httpGet: {path: /healthcheck, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
