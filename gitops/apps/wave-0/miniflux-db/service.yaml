# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: v1
kind: Service
metadata:
  name: miniflux-db
  namespace: miniflux-db
spec:
  selector:
    app.kubernetes.io/name: miniflux-db
  ports:
    - name: tcp-5432
      port: 5432
      protocol: TCP
