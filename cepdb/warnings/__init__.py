"""Why a rule that compiles may still not find what its author meant. The compiler's own are in `Rule.warnings`.

| Module | Warns of |
|---|---|
| `missing` | What a rule uses and the data lacks. It judges an `Inventory`, whoever took it. |
| `nulls` | Values that have been NULL every time, and an OVER ALL that starts again. `missing` adds them to its own. |
| `database` | The same, from the inventory of a database |
| `stored` | The same, as a worker keeps them up to date in `cepdb.rules` |
| `equal_times` | Results that the order of a file's rows decided |
| `unfinished` | Deadlines, row patterns and episodes that are open when a run's clock stops |

`cepdb.offline.detection` gathers those of a run without a database.
"""
