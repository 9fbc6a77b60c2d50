apiVersion: apps/v1
kind: Deployment
metadata:
  name: log
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: log }
  template:
    metadata:
      labels: { app.kubernetes.io/name: log }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: log } }
      containers:
        - name: runnel
          args: [serve, log, --port, "7421"]
          envFrom:
            - configMapRef: { name: settings }
          env:
            - name: NATS_TOKEN
              valueFrom: { secretKeyRef: { name: keys, key: NATS_TOKEN } }
          ports:
            - { name: grpc, containerPort: 7421 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
      volumes:
        - { name: tls, secret: { secretName: tls-log, defaultMode: 0440 } }
---
apiVersion: v1
kind: Service
metadata:
  name: log
spec:
  # Callers find each replica by its own address, and check its health sooner than DNS could tell them.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: log }
  ports:
    - { name: grpc, port: 7421 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: log
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: log }
