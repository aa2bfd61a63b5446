# Parca scrapes the agents; scrape-config.yaml is its side. They wait for their token:
#   openssl rand -hex 32 >token
#   kubectl -n pybpfprof create secret generic pybpfprof-token --from-file=token
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pybpfprof
resources:
  - ../../kubernetes
configMapGenerator:
  - name: pybpfprof
    behavior: merge
    literals:
      - PYBPFPROF_TOKEN_FILE=/etc/pybpfprof/token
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
                volumeMounts:
                  - {name: token, mountPath: /etc/pybpfprof, readOnly: true}
            volumes:
              - name: token
                secret: {secretName: pybpfprof-token}
