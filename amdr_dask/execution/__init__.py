"""Distributed, checkpointed execution of generic tasks, and the directories of a run."""
