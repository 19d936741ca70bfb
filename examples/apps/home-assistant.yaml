# Home automation that discovers the devices on the LAN. Its MQTT broker, mosquitto.mosquitto, is in zigbee2mqtt.yaml.
# Set it up at http://<its node>:8123. For its own host name to work, add this to /config/configuration.yaml:
#   http: {use_x_forwarded_for: true, trusted_proxies: [<network.podCidr>, <network.cidr>]}
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: home-assistant
image: ghcr.io/home-assistant/home-assistant:2025.10.1
dependsOn: [mosquitto]
hostNetwork: true
ports: [{port: 8123}]
resources: {cpu: 100m, memory: 512Mi}
storage: [{path: /config, size: 5Gi}]
exposure: lan
auth: {mode: native}
