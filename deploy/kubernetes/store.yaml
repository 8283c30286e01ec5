# Shared by the training job and by replicas on any node.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: jmllc-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
