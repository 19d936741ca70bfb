# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: factorio
  namespace: factorio
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: factorio
  template:
    metadata:
      labels:
        ${LABEL_PREFIX}/auth-mode: none
        ${LABEL_PREFIX}/egress-class: internet
        app.kubernetes.io/name: factorio
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: factorio
          image: docker.io/factoriotools/factorio:2.0.77
          ports:
            - name: game
              containerPort: 34197
              protocol: UDP
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          volumeMounts:
            - name: data
              mountPath: /factorio
          securityContext:
            allowPrivilegeEscalation: false
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data
