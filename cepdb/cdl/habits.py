"""What to write in CDL for what SQL would call otherwise."""

_CONVERT = "write NUMBER(v) or TEXT(v); text that spells a number, a time or a clock is read as one by itself"
_PARTS = "write HOUR(v), DATE(v), YEAR(v) and so on; a difference of times is in seconds already"

FUNCTIONS = {
    "CLASSIFIER": "write LABEL(t) for a row's label, and LIST(LABEL(t)) for all of them",
    "MATCH_NUMBER": "each match has an id in cepdb.composite_events; ID(FIRST(t)) tells them apart too",
    **dict.fromkeys(("ARRAY_AGG", "STRING_AGG", "JSON_AGG", "GROUP_CONCAT"), "write LIST"),
    **dict.fromkeys(
        ("NEXT", "LEAD"), "a value cannot look ahead: give the next row a label of its own, and compare that with PREV"
    ),
    "MATCH_ROWTIME": "write TIME(t) for the time of the last row",
    "FIRST_VALUE": "write FIRST",
    "LAST_VALUE": "write LAST",
    "LAG": "write PREV(p).speed",
    **dict.fromkeys(("CAST", "CONVERT", "INT", "FLOAT", "STR", "TO_NUMBER", "TO_CHAR", "TO_TIMESTAMP"), _CONVERT),
    **dict.fromkeys(("EXTRACT", "DATE_PART", "DATE_TRUNC", "EPOCH"), _PARTS),
    **dict.fromkeys(("DATEDIFF", "AGE"), "subtract the times, which gives seconds"),
    **dict.fromkeys(("NOW", "CURRENT_TIMESTAMP"), "a rule goes by the times of its events: write TIME(p)"),
    **dict.fromkeys(("IFNULL", "NVL", "ISNULL"), "write COALESCE(v, other), or v IS NULL"),
    **dict.fromkeys(("IF", "IIF"), "write CASE WHEN … THEN … ELSE … END"),
    **dict.fromkeys(("LEN", "STRLEN"), "write CHAR_LENGTH(text), or SIZE(list)"),
    **dict.fromkeys(
        ("LEFT", "RIGHT", "SUBSTR", "SPLIT_PART"), "write SUBSTRING(text, 1, 3) or SUBSTRING(text, pattern)"
    ),
    **dict.fromkeys(("REGEXP_LIKE", "REGEXP_MATCH", "STARTS_WITH", "STRPOS", "POSITION"), "use LIKE or MATCHES"),
    **dict.fromkeys(("ARG_MIN", "ARG_MAX", "ARGMIN", "ARGMAX"), "write MIN_BY(v, by) or MAX_BY(v, by)"),
    **dict.fromkeys(("PERCENTILE_CONT", "QUANTILE"), "write PERCENTILE(v, 0.95)"),
    **dict.fromkeys(("BOOL_OR", "BOOL_AND", "COUNT_IF"), "SUM(test) counts how often a test holds"),
    "MEAN": "write AVG",
    "VARIANCE": "write POWER(STDDEV(v), 2)",
    **dict.fromkeys(("LOG", "LOG10"), "write LN(v) / LN(10)"),
    "ST_DWITHIN": "write NEAR(a, b, 500 m)",
    "ST_WITHIN": "write INSIDE(a, b)",
    "ST_MAKEPOINT": "write POINT(lon, lat)",
}

WORDS = {
    "INTERVAL": "write a duration such as 10 min, without quotes",
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "DATE", "TIME"), "write only the text, as in '2024-05-01 12:00'"),
    "DISTINCT": "write COUNT_DISTINCT(v)",
}
"""Those that SQL puts before a value."""

OPERATORS = {
    "::": _CONVERT,
    "ILIKE": "write LOWER(v) LIKE 'text%'",
    **dict.fromkeys(("~", "REGEXP", "RLIKE", "SIMILAR"), "write MATCHES(v, pattern)"),
    "^": "write POWER(v, 2)",
    "FILTER": "put the test inside, as in SUM(p.status >= 500) or AVG(CASE WHEN … THEN p.v END)",
}
"""Those that it puts after one."""
