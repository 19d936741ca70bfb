# A client that leaves only through the VPN. It is off until the stack sets platform.vpn.
# Behind Keycloak it asks for a login of its own: admin, with the temporary password in `kubectl -n qbittorrent logs deploy/qbittorrent`.
# yaml-language-server: $schema=../service.schema.json
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: qbittorrent
optional: true
image: lscr.io/linuxserver/qbittorrent:5.1.4
egress: vpn
env: {PUID: 1000, PGID: 1000}
ports: [{port: 8080}]
resources: {cpu: 50m, memory: 256Mi}
storage:
  - {name: config, path: /config, size: 1Gi}
  - {name: downloads, path: /downloads, size: 20Gi, class: bulk, backup: false}
exposure: lan
auth: {mode: forward-auth}
