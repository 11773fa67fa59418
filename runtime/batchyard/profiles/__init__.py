"""Merging profiles, extracting from them and explaining them, and the daemon that merges as jobs end."""
