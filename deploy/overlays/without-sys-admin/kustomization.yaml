# For nodes whose kernel.perf_event_paranoid is 2 or less.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pybpfprof
resources:
  - ../../kubernetes
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata:
        name: pybpfprof
      spec:
        template:
          spec:
            containers:
              - name: agent
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    add: [BPF, PERFMON, CHECKPOINT_RESTORE, SYS_PTRACE, DAC_READ_SEARCH]
