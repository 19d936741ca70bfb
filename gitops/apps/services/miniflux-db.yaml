# The database of miniflux, which alone may reach it.
# yaml-language-server: $schema=../service.schema.json
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: miniflux-db
image: docker.io/library/postgres:17.6-alpine
update: minor
env:
  POSTGRES_USER: miniflux
  # PostgreSQL refuses a volume's root, which holds lost+found.
  PGDATA: /var/lib/postgresql/data/pgdata
secrets: {POSTGRES_PASSWORD: generate}
ports: [{port: 5432, protocol: tcp}]
probes:
  readiness: {command: [pg_isready, --host=127.0.0.1, --username=miniflux]}
resources: {cpu: 50m, memory: 128Mi}
storage: [{path: /var/lib/postgresql/data, size: 5Gi}]
