"""Topology plugins."""
