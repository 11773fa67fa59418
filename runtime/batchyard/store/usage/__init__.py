"""The usage database, and the arithmetic that its writer (the rollup) and its readers share."""
