# Retrains every night, if the data or the corrections have changed.
# Start a run now with: kubectl create job --from=cronjob/jmllc-train jmllc-train-$(date +%s)
# It trains on the bundled sample. For your own data, mount it and add its path and --labels to args.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: jmllc-train
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      ttlSecondsAfterFinished: 3600
      # Bad input (2) and a model that the gate declines (3) would only happen again.
      # An unreachable database or a failed download (75) is tried again.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: train
              image: jmllc:0.3.0
              args: [train, --or-sample, --skip-unchanged, --reuse-settings]
              env:
                - name: JMLLC_FEEDBACK
                  valueFrom:
                    secretKeyRef: {name: jmllc, key: feedback-database, optional: true}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: store, mountPath: /store}
                - {name: scratch, mountPath: /tmp, subPath: tmp}
                - {name: scratch, mountPath: /cache, subPath: cache}
          volumes:
            - name: store
              persistentVolumeClaim: {claimName: jmllc-store}
            - name: scratch
              emptyDir: {}
