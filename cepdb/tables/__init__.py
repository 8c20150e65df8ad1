"""Running rules over a user's own tables, in a database that need not have cepdb.

`reading` fetches a table or a query in pieces, `pieces` gives each the columns that a frame would have, `feed` makes
events of them, and `into` writes the matches to a table.
"""
