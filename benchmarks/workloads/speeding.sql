-- rule: EVENT (PING p) PER id WHERE p.kmh > 119
-- watch: SELECT cepdb.watch_lookup('vehicles', 'vehicle'), cepdb.watch('source', 'PING', time_column => 'at')
-- 400,000 reports of 10,000 vehicles, of which one in 121 is too fast, but never a vehicle's first.
SELECT setseed(0.5);
CREATE TABLE source (id int, at timestamptz, kmh int, max_kmh int, geom geometry(Point, 4326));
CREATE TABLE vehicle (id int PRIMARY KEY, max_kmh int);
INSERT INTO vehicle SELECT id, 119 FROM generate_series(1, 10000) id;
CREATE TABLE feed AS
SELECT id, timestamptz '2024-01-01Z' + (10 * step + id / 1000.0) * interval '1 s' AS at,
       CASE step WHEN 1 THEN 0 ELSE floor(121 * random())::int END AS kmh, max_kmh,
       ST_Point(10 + random(), 40 + random(), 4326) AS geom
FROM vehicle, generate_series(1, 40 * :scale) step ORDER BY at;
