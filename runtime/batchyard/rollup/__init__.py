"""The rollup daemon: copies jobs from their sources, and sums them into hours, days and months."""
