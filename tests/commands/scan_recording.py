"""Exposes the rankings of every training set, which a `Result` does not contain."""

from amdr_dask.pipeline import analyses, ranking


def record_scans(monkeypatch):
    """Return a list to which each later scan appends its `StudyData` and its `ScanOutcome`s."""
    scans = []

    def scan_training_sets(study, *arguments):
        outcomes = ranking.scan_training_sets(study, *arguments)
        scans.append((study, outcomes))
        return outcomes

    monkeypatch.setattr(analyses, "scan_training_sets", scan_training_sets)
    return scans
