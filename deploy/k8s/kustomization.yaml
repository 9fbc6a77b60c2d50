# See docs/kubernetes.md. The Secrets come from `runnel secrets`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: runnel
resources:
  - base
components:
  # Or components/external-postgres.
  - components/postgres
images:
  # Set newName to where you have pushed the image.
  - name: runnel
    newTag: dev
