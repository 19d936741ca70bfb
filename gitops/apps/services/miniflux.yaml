# A feed reader with a dependency. Log in as admin, with `coldstart secrets get miniflux/ADMIN_PASSWORD`.
# yaml-language-server: $schema=../service.schema.json
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: miniflux
image: docker.io/miniflux/miniflux:2.2.16
update: patch
dependsOn: [miniflux-db]
secrets:
  ADMIN_PASSWORD: generate
  DB_PASSWORD: from:miniflux-db/POSTGRES_PASSWORD
env:
  DATABASE_URL: postgres://miniflux:$(DB_PASSWORD)@miniflux-db.miniflux-db/miniflux?sslmode=disable
  BASE_URL: https://feeds.${DOMAIN}
  RUN_MIGRATIONS: 1
  CREATE_ADMIN: 1
  ADMIN_USERNAME: admin
ports: [{port: 8080}]
probes:
  readiness: {path: /healthcheck}
exposure: lan
host: feeds
auth: {mode: native}
