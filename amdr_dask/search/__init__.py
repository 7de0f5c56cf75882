"""The combination search that all methods share: planning, counting and reduction."""
