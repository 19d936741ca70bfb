# DNS for the LAN, with each client's own address in the log. It needs versions.cilium 1.20.2 or later.
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: pihole
image: docker.io/pihole/pihole:2025.08.0
env: {FTLCONF_dns_listeningMode: all}
secrets: {FTLCONF_webserver_api_password: generate}
ports: [{port: 80}, {port: 53, protocol: udp}, {port: 53, protocol: tcp}]
storage: [{path: /etc/pihole, size: 1Gi}]
lan: true # to ask the router for local names
exposure: lan
address: pool+4
clientAddress: true
auth: {mode: native}
