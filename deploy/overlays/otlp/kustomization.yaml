# Experimental, as OTLP's profiles are.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pybpfprof
resources:
  - ../../kubernetes
configMapGenerator:
  - name: pybpfprof
    behavior: merge
    literals:
      - PYBPFPROF_OTLP=http://otel-collector.opentelemetry.svc:4318
