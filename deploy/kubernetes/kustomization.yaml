apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [store.yaml, train.yaml, api.yaml]
images:
  - name: jmllc
    newName: registry.example.com/jmllc
    newTag: 0.2.0
