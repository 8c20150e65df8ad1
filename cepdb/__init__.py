"""Composite event detection for PostgreSQL and PostGIS."""
