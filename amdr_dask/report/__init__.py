"""The presentation of a result: summary text, report.html and its figures."""
