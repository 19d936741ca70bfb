apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: velero
  namespace: velero
spec:
  groups:
    - name: velero
      rules:
        - alert: BackupStale
          expr: time() - velero_backup_last_successful_timestamp{schedule="velero-nightly"} > 26 * 3600
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The last good backup is over a day old. Run velero backup get.
        - alert: BackupMissing
          expr: absent(velero_backup_last_successful_timestamp{schedule="velero-nightly"})
          for: 26h
          labels: {severity: critical}
          annotations:
            summary: There is no good backup, or Velero is down. Run velero backup-location get.
        - alert: BackupFailed
          expr: increase(velero_backup_failure_total[6h]) > 0 or increase(velero_backup_partial_failure_total[6h]) > 0
          labels: {severity: warning}
          annotations:
            summary: A backup failed in whole or in part. Run velero backup describe on it.
