# Runnel's pods may look up names and call each other, and take no call that a later policy does not allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/part-of: runnel }
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector: { matchLabels: { app.kubernetes.io/part-of: runnel } }
    # To any address, since clusters differ in where their resolver is.
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
---
# From anywhere: each call needs a key.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: gateway }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7420 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: log
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: log }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7421 }]
      from:
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [gateway, scheduler, executor] }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: scheduler
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: scheduler }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7422 }]
      from:
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [gateway, executor] }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: projections
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: projections }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7424 }]
      from:
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [gateway] }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nats
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: nats }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 4222 }, { port: 8222 }]
      from:
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [gateway, log, scheduler, projections] }
    - ports: [{ port: 6222 }]
      from:
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [nats] }
    - ports: [{ port: 4222 }]
      from:
        - namespaceSelector: {}
          podSelector: { matchLabels: { runnel/subscriber: "true" } }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
spec:
  podSelector:
    matchLabels: { runnel/service: "true" }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 9464 }]
      from:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
---
# Models, outside tools and the export of traces. Anything on a private address needs a policy of your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: public-https
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [executor, projections] }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 443 }]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: { cidr: "2000::/3" }
