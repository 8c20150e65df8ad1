"""What the client, the console and the command line send."""
