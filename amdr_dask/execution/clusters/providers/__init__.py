"""Cluster providers: local processes, batch systems and Kubernetes."""
