# One PostgreSQL server. It holds only what can be rebuilt from the logs, and Runs go on while it is down.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - postgres.yaml
configMapGenerator:
  - name: postgres
    files: [pg_hba.conf]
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
                    value: postgres://runnel@postgres:5432/runnel?sslmode=verify-full&sslrootcert=/etc/runnel/ca/ca.crt
                  - name: PGPASSWORD
                    valueFrom: { secretKeyRef: { name: keys, key: POSTGRES_PASSWORD } }
