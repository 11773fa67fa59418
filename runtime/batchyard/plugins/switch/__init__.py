"""Switch plugins, which give jobs and steps their share of the interconnect."""
