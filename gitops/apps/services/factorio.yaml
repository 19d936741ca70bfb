# A game server on a pinned LAN address: the third of the load-balancer pool, in every stack.
# yaml-language-server: $schema=../service.schema.json
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: factorio
image: docker.io/factoriotools/factorio:2.0.77
ports: [{name: game, port: 34197, protocol: udp}]
resources: {cpu: 100m, memory: 512Mi}
storage: [{path: /factorio, size: 2Gi}]
exposure: lan
address: pool+2
