"""`python -m cepdb` is the `cepdb` command."""

from cepdb.cli import main

main()
