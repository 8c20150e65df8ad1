"""What a run found, for people and their tools: tables, layers and a map."""
