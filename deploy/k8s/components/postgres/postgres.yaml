apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: postgres }
  template:
    metadata:
      labels: { app.kubernetes.io/name: postgres, app.kubernetes.io/part-of: runnel }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # The image's own user.
        runAsUser: 70
        runAsGroup: 70
        fsGroup: 70
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: postgres:17-alpine
          args:
            - postgres
            - --port=5432
            - --listen_addresses=0.0.0.0
            - --hba_file=/etc/runnel/postgres/pg_hba.conf
            - --ssl=on
            - --ssl_cert_file=/etc/runnel/tls/tls.crt
            - --ssl_key_file=/etc/runnel/tls/tls.key
            - --unix_socket_directories=/var/run/postgresql
          env:
            - { name: POSTGRES_USER, value: runnel }
            - name: POSTGRES_PASSWORD
              valueFrom: { secretKeyRef: { name: keys, key: POSTGRES_PASSWORD } }
            - { name: PGDATA, value: /var/lib/postgresql/data/runnel }
          ports:
            - { name: postgres, containerPort: 5432 }
          startupProbe:
            exec: &ready
              command: [pg_isready, --host=127.0.0.1, --username=runnel]
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe: { exec: *ready, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { exec: *ready, timeoutSeconds: 5 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/runnel/postgres, readOnly: true }
            - { name: tls, mountPath: /etc/runnel/tls, readOnly: true }
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: socket, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: postgres } }
        # PostgreSQL takes a key of root's that its group can read, and no wider.
        - { name: tls, secret: { secretName: tls-postgres, defaultMode: 0440 } }
        - { name: socket, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 10Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: postgres }
  ports:
    - { name: postgres, port: 5432 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: postgres }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 5432 }]
      from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: projections } }
