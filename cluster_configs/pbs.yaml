# Workers as PBS Pro or Torque jobs. Add --dry-run to print the job script without submitting it.
# The types sge, lsf, moab, oar and htcondor take their own class's arguments in the same way.
type: pbs

# Arguments of dask_jobqueue.PBSCluster. They describe one job.
cluster:
  cores: 8
  memory: 16GiB
  queue: workq
  walltime: "04:00:00"      # in quotes; workers exit before it, and new jobs replace them
  # account: my-project
  # resource_spec: "nodes=1:ppn=8,mem=16gb"   # for Torque; the default is PBS Pro's select=
  # interface: ib0          # a network that the driver's node and the compute nodes share
  # job_script_prologue: ["module load python"]

# The number of jobs scales with the remaining work, within these bounds.
adapt:
  maximum_jobs: 50

# Timeout while no worker is connected. The default is 1h.
patience: 12h
