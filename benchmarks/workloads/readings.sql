-- rule: EVENT (READING p) PER id WHERE p.v > 99 RETURN PREV(p).v AS v
-- watch: SELECT cepdb.watch('source', 'READING', time_column => 'at')
-- 200,000 decimal readings of 50 sensors, one every 10 s, of which one in a hundred is high.
SELECT setseed(0.6);
CREATE TABLE source (id int, at timestamptz, v numeric);
CREATE TABLE feed AS
SELECT id, timestamptz '2024-01-01Z' + (10 * step + id / 10.0) * interval '1 s' AS at, round(100 * random()::numeric, 2) AS v
FROM generate_series(1, 50) id, generate_series(1, 4000 * :scale) step ORDER BY at;
