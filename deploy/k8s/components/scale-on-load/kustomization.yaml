# Executors mostly wait on models, so they fill up while their processors are idle. This scales on how full they are
# too. It needs an adapter that serves Prometheus's metrics to Kubernetes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: HorizontalPodAutoscaler, name: executor }
    patch: |
      - op: add
        path: /spec/metrics/-
        value:
          type: Pods
          pods:
            metric: { name: runnel_executor_load_ratio }
            target: { type: AverageValue, averageValue: 700m }
