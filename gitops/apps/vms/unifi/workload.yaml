# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  name: unifi
  namespace: unifi
spec:
  runStrategy: Always
  template:
    metadata:
      labels:
        ${LABEL_PREFIX}/auth-mode: native
        ${LABEL_PREFIX}/egress-class: internet
        app.kubernetes.io/name: unifi
    spec:
      evictionStrategy: LiveMigrate
      domain:
        cpu:
          cores: 2
        memory:
          guest: 3Gi
        devices:
          disks:
            - name: root
              disk: {bus: virtio}
            - name: cloud-init
              disk: {bus: virtio}
          interfaces:
            - name: default
              masquerade: {}
      networks:
        - name: default
          pod: {}
      volumes:
        - name: root
          dataVolume:
            name: unifi
        - name: cloud-init
          cloudInitNoCloud:
            userData: |
              #cloud-config
              write_files:
                - path: /usr/local/sbin/install-unifi
                  permissions: "0755"
                  content: |
                    #!/bin/sh
                    set -eu
                    keys=/usr/share/keyrings
                    curl -fsSL --retry 10 -o $$keys/mongodb.asc https://www.mongodb.org/static/pgp/server-8.0.asc
                    curl -fsSL --retry 10 -o $$keys/unifi.gpg https://dl.ui.com/unifi/unifi-repo.gpg
                    cat >/etc/apt/sources.list.d/unifi.list <<END
                    deb [arch=amd64 signed-by=$$keys/mongodb.asc] https://repo.mongodb.org/apt/ubuntu noble/mongodb-org/8.0 multiverse
                    deb [arch=amd64 signed-by=$$keys/unifi.gpg] https://www.ui.com/downloads/unifi/debian stable ubiquiti
                    END
                    apt-get update
                    DEBIAN_FRONTEND=noninteractive apt-get install -y -o DPkg::Lock::Timeout=600 mongodb-org-server unifi
              runcmd: [/usr/local/sbin/install-unifi]
            networkData: |
              version: 2
              ethernets:
                default:
                  match: {name: e*}
                  dhcp4: true
