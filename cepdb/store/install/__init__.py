"""Creating, upgrading and removing the schema."""
