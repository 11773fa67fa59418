"""Self-contained HTML reports: the frame, its charts, and tables as CSV."""
