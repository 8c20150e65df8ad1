"""Every query that Python sends, in a folder for each kind of caller."""
