apiVersion: apps/v1
kind: Deployment
metadata:
  name: executor
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: executor }
  template:
    metadata:
      labels: { app.kubernetes.io/name: executor }
    spec:
      # A call that is not interruptible gets `finishGraceSeconds`, 900 unless a Spec says otherwise.
      terminationGracePeriodSeconds: 930
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: executor } }
      containers:
        - name: runnel
          args: [serve, executor, --port, "7423"]
          envFrom:
            - configMapRef: { name: settings }
            - secretRef: { name: executor, optional: true }
          env:
            - { name: RUNNEL_CONFIG, value: /app/config/runnel.yaml }
          ports:
            - { name: grpc, containerPort: 7423 }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          volumeMounts:
            - { name: config, mountPath: /app/config, readOnly: true }
      volumes:
        - { name: tls, secret: { secretName: tls-executor, defaultMode: 0440 } }
        - { name: config, configMap: { name: executor } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: executor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: executor }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: executor
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: executor }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 70 } }
