"""Running a net of operators, and saving its marking. It knows them only as `Operator`."""
