"""Statistical methods on in-memory arrays, without file I/O or Dask."""
