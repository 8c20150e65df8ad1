-- rule: EVENT ORDER(OPEN a, CLOSE b) PER id WHERE a.site = :site AND b.fault WITHIN 10 min
-- watch: SELECT cepdb.watch('source', type_column => 'step', time_column => 'at')
-- 200,000 reports of 100,000 jobs, spread evenly over :sites sites; 5% close with a fault.
SELECT setseed(0.4);
CREATE TABLE source (id int, step text, at timestamptz, site int, fault boolean);
CREATE TABLE feed AS
WITH job AS MATERIALIZED (
    SELECT id, timestamptz '2024-01-01Z' + id * interval '0.1 s' AS opened, random() AS length, random() < 0.05 AS fault
    FROM generate_series(1, 100000 * :scale) id)
SELECT id, 'OPEN' AS step, opened AS at, mod(id, :sites) AS site, false AS fault FROM job
UNION ALL SELECT id, 'CLOSE', opened + (1 + 8 * length) * interval '1 min', mod(id, :sites), fault FROM job
ORDER BY at;
