"""HTTP: who may ask, the JSON API, and the pages that show the same data."""
