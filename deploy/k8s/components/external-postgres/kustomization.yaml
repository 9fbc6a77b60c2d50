# A PostgreSQL of your own. The Secret `database` has its `url`, and any file that the URL names in /etc/runnel/database.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network-policy.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: projections
      spec:
        template:
          spec:
            containers:
              - name: runnel
                env:
                  - name: DATABASE_URL
                    valueFrom: { secretKeyRef: { name: database, key: url } }
                volumeMounts:
                  - { name: database, mountPath: /etc/runnel/database, readOnly: true }
            volumes:
              - { name: database, secret: { secretName: database, defaultMode: 0440 } }
