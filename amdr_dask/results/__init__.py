"""The result of an analysis and its files: tables, model and interaction network."""
