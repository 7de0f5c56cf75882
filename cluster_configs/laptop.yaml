# Several worker processes on this machine, connected by TLS on loopback.
# Without --cluster a run uses threads in one process, which starts faster and shares memory.
type: local

# Arguments of dask.distributed.LocalCluster.
cluster:
  n_workers: 2
  threads_per_worker: 2
  # dashboard_address: "127.0.0.1:8787"   # Dask's dashboard; needs bokeh
