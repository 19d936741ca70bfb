# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: v1
kind: Service
metadata:
  name: miniflux
  namespace: miniflux
spec:
  selector:
    app.kubernetes.io/name: miniflux
  ports:
    - name: http-8080
      port: 8080
      protocol: TCP
