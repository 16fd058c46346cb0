"""Self-contained HTML reports of a compile, an estimate and a sweep."""
