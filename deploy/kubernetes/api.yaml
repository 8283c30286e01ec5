apiVersion: apps/v1
kind: Deployment
metadata:
  name: jmllc
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: jmllc}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jmllc}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # The drain, then up to 20 seconds for the requests in flight.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: jmllc}
      containers:
        - name: api
          image: jmllc:0.3.0
          args: [serve]
          env:
            - {name: JMLLC_DRAIN_SECONDS, value: "10"}
            - {name: JMLLC_LOG_FORMAT, value: json}
            - {name: JMLLC_OPEN_METRICS, value: "true"}
            - name: JMLLC_API_KEYS
              valueFrom:
                secretKeyRef: {name: jmllc, key: api-keys}
            # Feedback is on if the secret has these. Replicas need a postgresql:// URL, not a file.
            - name: JMLLC_FEEDBACK
              valueFrom:
                secretKeyRef: {name: jmllc, key: feedback-database, optional: true}
            - name: JMLLC_FEEDBACK_KEYS
              valueFrom:
                secretKeyRef: {name: jmllc, key: feedback-keys, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /store, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: jmllc-store}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: jmllc
spec:
  selector: {app.kubernetes.io/name: jmllc}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: jmllc
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: jmllc}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jmllc
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: jmllc}
