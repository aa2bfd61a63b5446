apiVersion: v1
kind: ServiceAccount
metadata:
  name: pybpfprof
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pybpfprof
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pybpfprof
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pybpfprof
subjects:
  - kind: ServiceAccount
    name: pybpfprof
