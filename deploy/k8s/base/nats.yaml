apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  serviceName: nats
  replicas: 3
  # No node is healthy before it has found another.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: nats }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nats, app.kubernetes.io/part-of: runnel }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      # Two copies on one machine would be lost together. This needs three machines.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: { matchLabels: { app.kubernetes.io/name: nats } }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: nats } }
      containers:
        - name: nats
          image: nats:2.15-alpine
          command: [nats-server]
          args: [--config, /etc/runnel/nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: NATS_TOKEN
              valueFrom: { secretKeyRef: { name: keys, key: NATS_TOKEN } }
            - name: NATS_ISSUER
              valueFrom: { secretKeyRef: { name: keys, key: NATS_ISSUER } }
            # Go does not see the container's limit.
            - { name: GOMEMLIMIT, value: 3GiB }
          ports:
            - { name: client, containerPort: 4222 }
            - { name: route, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          # It waits for every stream to catch up, so a rolling update never has two nodes behind.
          startupProbe:
            httpGet: { path: /healthz, port: monitor, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: monitor, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: "/healthz?js-server-only=true", port: monitor, scheme: HTTPS }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/runnel/nats, readOnly: true }
            - { name: tls, mountPath: /etc/runnel/tls, readOnly: true }
            - { name: ca, mountPath: /etc/runnel/ca, readOnly: true }
            - { name: data, mountPath: /var/lib/nats }
      volumes:
        - { name: config, configMap: { name: nats } }
        - { name: tls, secret: { secretName: tls-nats, defaultMode: 0440 } }
        - { name: ca, secret: { secretName: ca } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 50Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  clusterIP: None
  # The nodes must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: nats }
  ports:
    - { name: client, port: 4222 }
    - { name: route, port: 6222 }
    - { name: monitor, port: 8222 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: nats }
