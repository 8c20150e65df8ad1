-- Up to revision 0008, some keywords could also be variables. Such a rule's net would run on after an upgrade, but its
-- text would no longer compile. SQL has no parser, so this looks for a type and then the word, as in EVENT PING report.
DECLARE
    text_or_comment constant text := '('')(?:[^'']|'''')*''|(")(?:[^"]|"")*"|([\u2018-\u201A])[^\u2018\u2019]*.|'
                                     '([\u201C-\u201E])[^\u201C\u201D]*.|--[^\r\n]*|[\u00A0\uFEFF]';
    word constant text := '[^\s=(),!&|\u00AC\u2227\u2228\uFF08\uFF09\uFF0C]+';
    a_type constant text := format(
        '(^\s*(RULE\s*%1$s\s+)?EVENT\M|^\s*%1$s\s*=|[(,!&|\u00AC\u2227\u2228\uFF08\uFF0C])\s*%1$s\s+', word);
    -- What may follow a variable, outside brackets and inside them.
    outside constant text := '$|[&|;\u2227\u2228]|(WHERE|PER|WITHIN|AT|BETWEEN|TIMEZONE|POLICY|QUIET|RETURN|TODO|'
                             'HIDDEN|SHAPE|EPISODE|REPORT)\M(?!\s*\.)';
    inside constant text := '[,)&|\u2227\u2228\uFF09\uFF0C]|(IF|FOR|RADIUS)\M';
    misread constant text[] := ARRAY[
        format('%s(SHAPE|EPISODE|REPORT)\M\s*(%s)', a_type, outside),
        format('%s(FOR|IF)\M\s*(%s)', a_type, inside),
        -- These two do harm only where they go on to stand as a value, with no attribute.
        format('%s(CASE|EXISTS)\M\s*(%s|%s).*[^\w.-](CASE|EXISTS)\M(?!\s*\.)', a_type, inside, outside)];
    rules text;
BEGIN
    SELECT string_agg(DISTINCT format('"%s"', v.name), ', ') INTO rules FROM cepdb._rule_versions v
    WHERE v.dropped IS NULL AND v.status <> 'failed'
      AND NOT EXISTS (SELECT FROM cepdb._rule_versions later WHERE later.canonical_name = v.canonical_name
                      AND later.version > v.version AND later.status IN ('active', 'stopped'))
      AND regexp_replace(v.source, text_or_comment, '\1\2\3\4 ', 'g') ~* ANY (misread);  -- A text leaves its quote.
    IF rules IS NOT NULL THEN
        RAISE 'cepdb was not upgraded, because a variable is spelled like a keyword in these rules: %', rules
            USING DETAIL = 'The keywords are SHAPE, EPISODE, REPORT, FOR, IF, CASE and EXISTS.',
                  HINT = 'Rename it with cepdb.define_rule, let a worker of the installed release compile that, and try again.';
    END IF;
END;
