# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: v1
kind: Service
metadata:
  name: whoami
  namespace: whoami
spec:
  selector:
    app.kubernetes.io/name: whoami
  ports:
    - name: http-8080
      port: 8080
      protocol: TCP
