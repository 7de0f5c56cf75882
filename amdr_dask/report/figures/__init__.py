"""The SVG figures of the report."""
