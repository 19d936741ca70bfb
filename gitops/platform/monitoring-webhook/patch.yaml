apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: kube-prometheus-stack
  namespace: monitoring
spec:
  values:
    alertmanager:
      alertmanagerSpec:
        secrets: [alert-webhook]
      config:
        route:
          receiver: webhook
          group_by: [alertname, namespace]
          routes:
            - receiver: "null"
              matchers: ['alertname =~ "Watchdog|InfoInhibitor"']
        receivers:
          - name: "null"
          - name: webhook
            webhook_configs:
              - url_file: /etc/alertmanager/secrets/alert-webhook/url
