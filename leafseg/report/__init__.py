"""Overlays, tables and plots."""
