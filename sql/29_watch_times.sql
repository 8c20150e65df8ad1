-- Reading a watched table's times as cepdb/files/times.py reads a file's. A cast would not do: it takes GMT+2 for
-- two hours behind, 03/04/05 for whatever DateStyle says, and the word now for a time.
--
-- A row's time is read more than once. `counts` is true for the one reading that becomes the event's.

-- What a zone's wall clock shows, as an instant. In the hour that the clocks repeat there are two: that makes a bad
-- row, and since rows are mostly written as they happen, the one nearer to now is taken.
CREATE OR REPLACE FUNCTION cepdb._instant(shown timestamp, zone text, counts boolean) RETURNS timestamptz
LANGUAGE plpgsql STRICT AS $$
DECLARE
    later constant timestamptz := shown AT TIME ZONE zone;
    earlier constant timestamptz := (shown - interval '3 h') AT TIME ZONE zone + interval '3 h';
BEGIN
    IF NOT (counts AND earlier < later AND earlier AT TIME ZONE zone = shown) THEN
        RETURN later;
    END IF;
    PERFORM cepdb._note_bad_row();
    RETURN CASE WHEN clock_timestamp() < earlier + (later - earlier) / 2 THEN earlier ELSE later END;
END $$;

-- A count since 1970, in the largest unit that keeps it before the year 5000. NULL if it may be a spreadsheet's day.
CREATE OR REPLACE FUNCTION cepdb._counted_time(count numeric) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    seconds constant numeric := count * CASE WHEN abs(count) < 1e11 THEN 1 WHEN abs(count) < 1e14 THEN 1e-3
                                             WHEN abs(count) < 1e17 THEN 1e-6 ELSE 1e-9 END;
BEGIN
    RETURN CASE WHEN count <= 25000 OR count >= 60000
                THEN to_timestamp(trunc(seconds)) + round(mod(seconds, 1), 6) * interval '1 s' END;
END $$;

-- The date that a year, a month's number or English name, and a day spell, or NULL.
CREATE OR REPLACE FUNCTION cepdb._date(year text, month text, day text) RETURNS date
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    names constant text[] := '{january,february,march,april,may,june,july,august,september,october,november,december}';
BEGIN
    IF month !~ '^[0-9]' THEN
        month := (SELECT number FROM unnest(names) WITH ORDINALITY named (name, number) WHERE starts_with(name, month));
    END IF;
    RETURN make_date(year::integer + CASE WHEN length(year) > 2 THEN 0 WHEN year::integer < 69 THEN 2000 ELSE 1900 END,
                     month::integer, day::integer);
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

-- The date with which a lower-case text begins, if it has just one reading, and what follows it.
CREATE OR REPLACE FUNCTION cepdb._leading_date(spelled text, OUT day date, OUT rest text)
LANGUAGE plpgsql IMMUTABLE SET standard_conforming_strings = on AS $$
DECLARE
    part text[];
BEGIN
    part := regexp_match(spelled, '^(\d{4})(?:[-/.]|[^[:ascii:]]) ?(\d{1,2}|[a-z]{3,9})(?:[-/.]|[^[:ascii:]]) ?(\d{1,2})'
                                  '[^[:ascii:]]?(.*)');
    day := cepdb._date(part[1], part[2], part[3]);
    IF part IS NULL THEN
        part := coalesce(
            regexp_match(spelled, '^(\d{1,2})(?:st|nd|rd|th|\.)?[-/ ]?([a-z]{3,9})\.?,?[-/ ]?(\d{4}|\d\d)(.*)'),
            regexp_match(spelled, '^([a-z]{3,9})\.?[- ]+(\d{1,2})(?:st|nd|rd|th)?,?[- ](\d{4})(.*)'),
            regexp_match(spelled, '^(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)(.*)'));
        SELECT CASE WHEN min(reading) = max(reading) THEN min(reading) END INTO day FROM (
            SELECT cepdb._date(part[3], part[2], part[1])
            UNION ALL SELECT cepdb._date(part[3], part[1], part[2])
            UNION ALL SELECT cepdb._date(part[1], part[2], part[3])
                      WHERE array_to_string(part[1:3], '/') ~ '^\d\d/\d+/\d\d$') readings (reading);
    END IF;
    rest := part[4];
END $$;

-- NULL if the text is no time, or could be more than one.
CREATE OR REPLACE FUNCTION cepdb._to_time(value text, counts boolean DEFAULT false) RETURNS timestamptz
LANGUAGE plpgsql STRICT SET standard_conforming_strings = on AS $$
DECLARE
    -- Others, such as CST and IST, stand for several zones.
    abbreviations constant jsonb := '{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2,
        "eest": 3, "jst": 9, "est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}';
    dated record;
    clock text[];
    shown timestamp;
BEGIN
    IF value ~ '^[0-9]{4}-[01][0-9]-[0-3][0-9][T ][0-9:]{5,8}(\.[0-9]+)?(Z|[-+][0-9]{2}(:?[0-9]{2})?)$' THEN
        RETURN value::timestamptz;
    END IF;
    value := regexp_replace(btrim(value), '^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])'
                                          '(?:[T ](.+)|((?:[01]\d|2[0-3])(?:[0-5]\d){1,2})?(?:\.0+)?)$', '\1-\2-\3 \4\5');
    IF value ~ '^-?[0-9.]+(e[-+]?[0-9]+)?$' THEN
        RETURN cepdb._counted_time(value::numeric);
    END IF;

    value := btrim(regexp_replace(lower(left(value, 100) COLLATE "C"), '\s+', ' ', 'g'));
    value := regexp_replace(value, '^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ', '');
    value := regexp_replace(value, '([-+][\d:]+) ?(\(.*\)|\[.*\]|[a-z]{3,5})$', '\1');  -- a zone's name after its offset
    value := regexp_replace(value, '^([a-z]{3} \d+) (\d+:.*) (\d{4})$', '\1 \3 \2');  -- the year last, as C prints it
    dated := cepdb._leading_date(value);
    clock := regexp_match(dated.rest, '^(?:(?:t|,? (?:at )?|[_:])'
        '(\d{1,2})(?:[:.h]?([0-5]\d)(?:[:.]?([0-5]\d|60)(?:[.,](\d+))?)?)? ?(?:([ap])\.?m\.?)?)?'
        ' ?(?:(?:z|utc|gmt)? ?([-+])(1[0-5]|0?\d):?([0-5]\d)?|([a-z]+(?:/[-a-z_]+)*))?$');
    IF clock IS NULL OR clock[1]::integer > (CASE WHEN clock[5] IS NULL THEN 24 ELSE 12 END)
       OR (clock[1] = '24' AND concat(clock[2], clock[3], clock[4]) ~ '[1-9]') OR (clock[1] IS NULL AND clock[6] = '-') THEN
        RETURN NULL;
    END IF;
    shown := dated.day + make_interval(
        hours => CASE WHEN clock[5] IS NULL THEN coalesce(clock[1], '0')::integer
                      ELSE clock[1]::integer % 12 + 12 * (clock[5] = 'p')::integer END,
        mins => coalesce(clock[2], '0')::integer, secs => concat('0', clock[3], '.', left(clock[4], 6))::float8);
    RETURN CASE
        WHEN clock[6] IS NOT NULL THEN shown AT TIME ZONE ((clock[6] || '1')::integer * make_interval(
            hours => clock[7]::integer, mins => coalesce(clock[8], '0')::integer))
        WHEN clock[9] !~ '/' THEN shown AT TIME ZONE make_interval(hours => (abbreviations -> clock[9])::integer)
        ELSE cepdb._instant(shown, coalesce(clock[9], current_setting('TimeZone')), counts) END;
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END $$;
