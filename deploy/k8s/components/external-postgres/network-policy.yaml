apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: external-postgres
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: projections }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 5432 }]
