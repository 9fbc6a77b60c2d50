apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 6
      template:
        metadata:
          labels: { app.kubernetes.io/name: nightly, app.kubernetes.io/part-of: runnel }
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: dispatch
              image: runnel
              # A Job is named after the time that it was scheduled for, so all its tries admit one Run.
              args: [dispatch, nightly, $(JOB_NAME), --idempotency-key, $(JOB_NAME), --retry-seconds, "60"]
              env:
                - name: JOB_NAME
                  valueFrom: { fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/job-name']" } }
                - { name: RUNNEL_ADDRESS, value: "gateway:7420" }
                - { name: RUNNEL_TLS_CA_FILE, value: /etc/runnel/ca/ca.crt }
                # A tenant key that may only run.
                - name: RUNNEL_KEY
                  valueFrom: { secretKeyRef: { name: nightly, key: RUNNEL_KEY } }
              resources:
                requests: { cpu: 100m, memory: 128Mi }
                limits: { memory: 512Mi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: ca, mountPath: /etc/runnel/ca, readOnly: true }
          volumes:
            - { name: ca, secret: { secretName: ca } }
