# Workers as Slurm jobs. Add --dry-run to print the job script without submitting it.
type: slurm

# Arguments of dask_jobqueue.SLURMCluster. They describe one job.
cluster:
  cores: 8
  memory: 16GiB
  queue: normal
  walltime: "04:00:00"      # in quotes; workers exit before it, and new jobs replace them
  # account: my-project
  # interface: ib0          # a network that the driver's node and the compute nodes share
  # job_extra_directives: ["--qos=preemptible"]
  # job_script_prologue: ["module load python"]
  # log_directory: job-logs # by default, job logs are written to the work directory

# The number of jobs scales with the remaining work, within these bounds.
adapt:
  maximum_jobs: 50

# Timeout while no worker is connected. The default is 1h.
patience: 12h
