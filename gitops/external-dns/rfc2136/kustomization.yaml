apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: HelmRelease, name: external-dns}
    patch: |
      - {op: replace, path: /spec/values/provider/name, value: rfc2136}
      - op: replace
        path: /spec/values/env
        value:
          - name: EXTERNAL_DNS_RFC2136_TSIG_SECRET
            valueFrom:
              secretKeyRef: {name: rfc2136, key: tsig-secret}
      - {op: add, path: /spec/values/domainFilters, value: ["${DOMAIN}"]}
      - {op: add, path: /spec/values/extraArgs/-, value: "--rfc2136-host=${RFC2136_HOST}"}
      - {op: add, path: /spec/values/extraArgs/-, value: "--rfc2136-port=${RFC2136_PORT}"}
      - {op: add, path: /spec/values/extraArgs/-, value: "--rfc2136-zone=${RFC2136_ZONE}"}
      - {op: add, path: /spec/values/extraArgs/-, value: "--rfc2136-tsig-keyname=${RFC2136_KEY_NAME}"}
      - {op: add, path: /spec/values/extraArgs/-, value: "--rfc2136-tsig-secret-alg=hmac-sha${RFC2136_SHA_BITS}"}
      # Without a zone transfer it sees no record, and so never changes or deletes one.
      - {op: add, path: /spec/values/extraArgs/-, value: --rfc2136-tsig-axfr}
      # The default is 0, which no resolver caches.
      - {op: add, path: /spec/values/extraArgs/-, value: --rfc2136-min-ttl=5m}
