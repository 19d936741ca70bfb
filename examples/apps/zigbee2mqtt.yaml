# A bridge from the stick of a node with `usb: [zigbee]` to MQTT, and its broker.
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: zigbee2mqtt
image: ghcr.io/koenkk/zigbee2mqtt:2.6.1
dependsOn: [mosquitto]
devices: [zigbee]
env:
  ZIGBEE2MQTT_CONFIG_SERIAL_PORT: /dev/zigbee
  ZIGBEE2MQTT_CONFIG_SERIAL_ADAPTER: ember # or zstack or deconz, as your stick needs
  ZIGBEE2MQTT_CONFIG_MQTT_SERVER: mqtt://mosquitto.mosquitto
  ZIGBEE2MQTT_CONFIG_FRONTEND_ENABLED: "true"
  ZIGBEE2MQTT_CONFIG_HOMEASSISTANT_ENABLED: "true"
ports: [{port: 8080}]
resources: {memory: 128Mi}
storage: [{path: /app/data, size: 1Gi}]
exposure: lan
auth: {mode: forward-auth}
---
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: mosquitto
image: docker.io/library/eclipse-mosquitto:2.0.22
# It needs no password, as only the apps that depend on it can connect.
args: [mosquitto, -c, /mosquitto-no-auth.conf]
ports: [{port: 1883, protocol: tcp}]
