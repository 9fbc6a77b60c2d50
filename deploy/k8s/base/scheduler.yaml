apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: scheduler }
  template:
    metadata:
      labels: { app.kubernetes.io/name: scheduler }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: scheduler } }
      containers:
        - name: runnel
          args: [serve, scheduler, --port, "7422"]
          envFrom:
            - configMapRef: { name: settings }
          env:
            - name: NATS_TOKEN
              valueFrom: { secretKeyRef: { name: keys, key: NATS_TOKEN } }
          ports:
            - { name: grpc, containerPort: 7422 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
      volumes:
        - { name: tls, secret: { secretName: tls-scheduler, defaultMode: 0440 } }
---
apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  # Callers find each replica by its own address, and check its health sooner than DNS could tell them.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: scheduler }
  ports:
    - { name: grpc, port: 7422 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: scheduler }
