# Learns from the corrections as they come, and keeps the queue in order. kustomization.yaml switches it on.
# It inherits the store's files and options, so mount the CronJob's data at the same path, and then suspend that.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jmllc-learn
spec:
  replicas: 1
  strategy: {type: Recreate} # a database has one trainer
  selector:
    matchLabels: {app.kubernetes.io/name: jmllc-learn}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jmllc-learn}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: learn
          image: jmllc:0.3.0
          args: [learn, --or-sample]
          env:
            - name: JMLLC_FEEDBACK
              valueFrom:
                secretKeyRef: {name: jmllc, key: feedback-database}
          resources:
            requests: {cpu: "1", memory: 2Gi}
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
