apiVersion: v1
kind: Namespace
metadata:
  name: runnel
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # Only Pods are refused. This has kubectl tell of a Deployment whose Pods would be.
    pod-security.kubernetes.io/warn: restricted
