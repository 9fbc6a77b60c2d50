# Everything but the database.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - nats.yaml
  - gateway.yaml
  - log.yaml
  - scheduler.yaml
  - executor.yaml
  - projections.yaml
  - network-policies.yaml
patches:
  - path: every-service.yaml
    target: { kind: Deployment }
configMapGenerator:
  - name: nats
    files: [nats.conf, nats-accounts.conf]
  - name: executor
    files: [runnel.yaml]
  - name: settings
    envs: [settings.env]
