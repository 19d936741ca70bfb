#!/bin/bash
# Creates or updates one Keycloak client. A realm import only creates, so it
# cannot bring a client that is added later.
set -euo pipefail

: "${REALM_URL:?}" "${ADMIN_USER:?}" "${KC_CLI_PASSWORD:?}" "${CLIENT_ID:?}" "${CLIENT_JSON:?}" "${CLIENT_SECRET:?}"
PATH=/opt/keycloak/bin:$PATH
realm=${REALM_URL##*/}
session=$(mktemp -d)/kcadm.config
kcadm() { kcadm.sh "$@" --config "$session"; }

# The secret goes in on stdin, to stay out of the process list.
client() {
  local secret=${CLIENT_SECRET//\\/\\\\}
  printf '{"secret":"%s",%s' "${secret//\"/\\\"}" "${CLIENT_JSON#\{}"
}

kcadm config credentials --server "${REALM_URL%/realms/*}" --realm master --user "$ADMIN_USER"
id=$(kcadm get clients -r "$realm" -q "clientId=$CLIENT_ID" --fields id --format csv --noquotes)
if [[ -n $id ]]; then
  client | kcadm update "clients/$id" -r "$realm" -f -
else
  client | kcadm create clients -r "$realm" -f -
fi
