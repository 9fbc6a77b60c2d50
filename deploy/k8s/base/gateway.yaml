apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: gateway }
    spec:
      # Calls to served tools pass through it, so it may wait as long as an executor.
      terminationGracePeriodSeconds: 930
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: gateway } }
      containers:
        - name: runnel
          args: [serve, gateway, --port, "7420"]
          envFrom:
            - configMapRef: { name: settings }
          env:
            - name: RUNNEL_KEY
              valueFrom: { secretKeyRef: { name: keys, key: RUNNEL_KEY } }
            - name: NATS_TOKEN
              valueFrom: { secretKeyRef: { name: keys, key: NATS_TOKEN } }
            - name: NATS_ISSUER_SEED
              valueFrom: { secretKeyRef: { name: keys, key: NATS_ISSUER_SEED } }
          ports:
            - { name: grpc, containerPort: 7420 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
      volumes:
        - { name: tls, secret: { secretName: tls-gateway, defaultMode: 0440 } }
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: { app.kubernetes.io/name: gateway }
  ports:
    - { name: grpc, port: 7420 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: gateway }
