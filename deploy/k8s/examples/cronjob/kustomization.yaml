apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: runnel
resources:
  - cronjob.yaml
images:
  - name: runnel
    newTag: dev
