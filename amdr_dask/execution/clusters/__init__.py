"""Cluster configuration, worker pools and autoscaling."""
