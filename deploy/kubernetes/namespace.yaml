apiVersion: v1
kind: Namespace
metadata:
  name: pybpfprof
  labels:
    # No lower level allows the host's pid namespace.
    pod-security.kubernetes.io/enforce: privileged
