"""`python -m benchmarks`. The method is in benchmarks/README.md.

A measure is a function that takes a `lab.Lab` and yields `rows.Row`s. `__main__.GROUPS` lists them.
"""
