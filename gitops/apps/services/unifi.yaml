# The UniFi controller in a VM, at https://<address>:8443. Point devices at http://<address>:8080/inform.
# yaml-language-server: $schema=../service.schema.json
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: unifi
optional: true
vm:
  image: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
  disk: 40Gi
  cores: 2
  memory: 3Gi
  cloudInit: |
    #cloud-config
    write_files:
      - path: /usr/local/sbin/install-unifi
        permissions: "0755"
        content: |
          #!/bin/sh
          set -eu
          keys=/usr/share/keyrings
          curl -fsSL --retry 10 -o $keys/mongodb.asc https://www.mongodb.org/static/pgp/server-8.0.asc
          curl -fsSL --retry 10 -o $keys/unifi.gpg https://dl.ui.com/unifi/unifi-repo.gpg
          cat >/etc/apt/sources.list.d/unifi.list <<END
          deb [arch=amd64 signed-by=$keys/mongodb.asc] https://repo.mongodb.org/apt/ubuntu noble/mongodb-org/8.0 multiverse
          deb [arch=amd64 signed-by=$keys/unifi.gpg] https://www.ui.com/downloads/unifi/debian stable ubiquiti
          END
          apt-get update
          DEBIAN_FRONTEND=noninteractive apt-get install -y -o DPkg::Lock::Timeout=600 mongodb-org-server unifi
    runcmd: [/usr/local/sbin/install-unifi]
ports:
  - {name: web, port: 8443, protocol: tcp}
  - {name: inform, port: 8080, protocol: tcp}
  - {name: stun, port: 3478, protocol: udp}
exposure: lan
address: pool+3
auth: {mode: native}
