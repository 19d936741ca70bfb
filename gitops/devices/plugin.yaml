# A container may open a device only if it is privileged, or if a device plugin hands it over.
# This one offers the nodes' pci and usb devices, so that no app has to be privileged.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: device-plugin
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: device-plugin
  template:
    metadata:
      labels:
        app.kubernetes.io/name: device-plugin
    spec:
      nodeSelector:
        coldstart/devices: "true"
      tolerations:
        - operator: Exists
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      containers:
        - name: plugin
          image: ghcr.io/squat/generic-device-plugin:0.2.0
          args: ${DEVICE_PLUGIN_ARGS}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          securityContext:
            privileged: true
          volumeMounts:
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
            - {name: dev, mountPath: /dev}
      volumes:
        - {name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins}}
        - {name: dev, hostPath: {path: /dev}}
