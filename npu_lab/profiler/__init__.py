"""Analysis of a run's estimated time, optimization advice, and estimates for large shapes."""
