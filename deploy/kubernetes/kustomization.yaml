apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [store.yaml, train.yaml, learn.yaml, api.yaml]
replicas:
  - {name: jmllc-learn, count: 0} # 1, once the secret has a feedback-database
images:
  - name: jmllc
    newName: registry.example.com/jmllc
    newTag: 0.3.0
