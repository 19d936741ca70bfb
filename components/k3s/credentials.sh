# shellcheck shell=bash
# Issues an administrator's certificate for a year. A copy of k3s's own would
# expire whenever that one does, and could not be renewed on demand.
set -euo pipefail

tls=/var/lib/rancher/k3s/server/tls
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

openssl ecparam -name prime256v1 -genkey -noout -out "$work/key"
printf 'keyUsage=critical,digitalSignature\nextendedKeyUsage=clientAuth\n' >"$work/extensions"
openssl req -new -key "$work/key" -subj /O=system:masters/CN=coldstart-admin |
  openssl x509 -req -days 365 -CA "$tls/client-ca.crt" -CAkey "$tls/client-ca.key" \
    -set_serial "0x$(openssl rand -hex 16)" -extfile "$work/extensions" -out "$work/certificate"

# One command, last: a failure repeats whatever was printed before it.
printf '%s\n' "$(base64 -w0 "$tls/server-ca.crt")" "$(base64 -w0 "$work/certificate")" "$(base64 -w0 "$work/key")"
