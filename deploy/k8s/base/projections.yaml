apiVersion: apps/v1
kind: Deployment
metadata:
  name: projections
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: projections }
  template:
    metadata:
      labels: { app.kubernetes.io/name: projections }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: projections } }
      containers:
        - name: runnel
          args: [serve, projections, --port, "7424"]
          envFrom:
            - configMapRef: { name: settings }
          env:
            - name: NATS_TOKEN
              valueFrom: { secretKeyRef: { name: keys, key: NATS_TOKEN } }
          ports:
            - { name: grpc, containerPort: 7424 }
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { memory: 2Gi }
      volumes:
        - { name: tls, secret: { secretName: tls-projections, defaultMode: 0440 } }
---
apiVersion: v1
kind: Service
metadata:
  name: projections
spec:
  # Callers find each replica by its own address, and check its health sooner than DNS could tell them.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: projections }
  ports:
    - { name: grpc, port: 7424 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: projections
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: projections }
