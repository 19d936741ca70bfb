apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: HelmRelease, name: external-dns}
    patch: |
      - {op: replace, path: /spec/values/provider/name, value: aws}
      - op: replace
        path: /spec/values/env
        value:
          - {name: AWS_REGION, value: us-east-1}
          - name: AWS_ACCESS_KEY_ID
            valueFrom:
              secretKeyRef: {name: route53, key: access-key}
          - name: AWS_SECRET_ACCESS_KEY
            valueFrom:
              secretKeyRef: {name: route53, key: secret-key}
      # It would otherwise read every zone of the account, and fail on one that the key may not read.
      - {op: add, path: /spec/values/domainFilters, value: ["${DOMAIN}"]}
      - {op: add, path: /spec/values/extraArgs/-, value: --aws-zone-match-parent}
      - {op: add, path: /spec/values/extraArgs/-, value: --aws-zone-type=public}
