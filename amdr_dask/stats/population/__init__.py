"""Population genetics: principal components and linkage disequilibrium."""
