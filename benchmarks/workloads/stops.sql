-- rule: EVENT (PING p) PER id EPISODE UNTIL (PING q IF FAR(q, FIRST(p), 100 m)) FOR 15 min RETURN COUNT() AS reports
-- watch: SELECT cepdb.watch('source', 'PING', time_column => 'at')
-- 200,000 reports of 400 vehicles over four hours, one every 30 s. Each stands for 25 minutes, then drives for 5.
SELECT setseed(0.8);
CREATE TABLE source (id int, at timestamptz, geom geometry(Point, 4326));
CREATE TABLE feed AS
SELECT id, timestamptz '2024-01-01Z' + (30 * step + id / 20.0) * interval '1 s' AS at,
       ST_Point(10 + 0.004 * (10 * ((step + id) / 60) + least(mod(step + id, 60), 10)) + 0.0002 * random(),
                50 + id / 400.0, 4326) AS geom
FROM generate_series(1, 400) id, generate_series(1, 500 * :scale) step ORDER BY at;
