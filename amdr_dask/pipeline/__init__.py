"""The stages of an analysis, each a function of the study, the options and an executor."""
