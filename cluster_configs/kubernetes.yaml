# Workers as pods. This needs the Dask operator in the cluster, and the kubernetes and s3 extras.
# Pods cannot access local files: set --work-dir to a URL such as s3://bucket/study.
# Dask's traffic uses mutual TLS. Your account must be able to create and delete the keys' Secret.
type: kubernetes

# Arguments of dask_kubernetes.operator.KubeCluster.
cluster:
  namespace: amdr
  image: amdr-dask:latest   # build the Dockerfile in this directory, and push it to your registry
  resources:                # of each pod; a worker runs one thread per CPU, rounded down
    requests: {cpu: "4", memory: 8Gi}
    limits: {cpu: "4", memory: 8Gi}
  env:                      # the object store credentials, from a Secret that you create
    - name: AWS_ACCESS_KEY_ID
      valueFrom: {secretKeyRef: {name: object-store, key: id}}
    - name: AWS_SECRET_ACCESS_KEY
      valueFrom: {secretKeyRef: {name: object-store, key: secret}}

# The number of worker pods scales with the remaining work, within these bounds.
adapt:
  minimum: 1
  maximum: 50
