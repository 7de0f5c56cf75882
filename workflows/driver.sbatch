#!/usr/bin/env bash
# Runs amdr as a batch job, for sites that prohibit long-running processes on login nodes:
#
#   sbatch workflows/driver.sbatch run study.bed --out results
#
# The tasks run on this job's CPUs. With --cluster FILE.yaml they run in separate worker jobs,
# and `sbatch --cpus-per-task=2` is sufficient. A requeued job resumes from its checkpoints.
#SBATCH --job-name=amdr
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

# If `amdr` is not on the submitting shell's PATH, activate its environment here, for example:
# source ~/amdr-dask/.venv/bin/activate

# Two minutes before the wall-time limit, requeue the job. Slurm then sends SIGTERM, on which
# amdr writes a checkpoint and cancels its worker jobs.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
trap 'kill -TERM "$driver_pid" 2>/dev/null' TERM

amdr "$@" &
driver_pid=$!
# A trap interrupts `wait`, and the job must not exit before amdr completes its cleanup.
while true; do
    wait "$driver_pid"
    exit_status=$?
    kill -0 "$driver_pid" 2>/dev/null || exit "$exit_status"
done
