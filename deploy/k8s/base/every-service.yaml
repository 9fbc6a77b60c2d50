# What the five Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/part-of: runnel, runnel/service: "true" }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464", prometheus.io/scheme: https }
    spec:
      automountServiceAccountToken: false
      # They would set variables such as NATS_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: runnel
          image: runnel
          env:
            - name: RUNNEL_INTERNAL_KEY
              valueFrom: { secretKeyRef: { name: keys, key: RUNNEL_INTERNAL_KEY } }
          ports:
            - { name: metrics, containerPort: 9464 }
          # The kubelet's gRPC probes do not speak TLS.
          startupProbe:
            httpGet: { path: /livez, port: metrics, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /livez, port: metrics, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /etc/runnel/tls, readOnly: true }
            - { name: ca, mountPath: /etc/runnel/ca, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: ca, secret: { secretName: ca } }
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
