"""Every query that Python sends, and installing the schema."""
