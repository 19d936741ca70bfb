# One receiver for every alert, to which the components beside this one add.
# With a generic webhook, monitoring-webhook makes that receiver instead.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: HelmRelease, name: kube-prometheus-stack}
    patch: |
      - {op: add, path: /spec/values/alertmanager/alertmanagerSpec/secrets, value: []}
      - op: add
        path: /spec/values/alertmanager/config
        value:
          route:
            receiver: owner
            group_by: [alertname, namespace]
            routes:
              - receiver: "null"
                matchers: ['alertname =~ "Watchdog|InfoInhibitor"']
          receivers:
            - name: "null"
            - name: owner
              webhook_configs: []
