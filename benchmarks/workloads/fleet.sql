-- rule: EVENT ENTER(PING p, ZONE z) || EXIT(PING p, ZONE z) PER id
-- watch: SELECT cepdb.watch_zones('zone', 'name', 'geom'), cepdb.watch('source', 'PING', time_column => 'at')
-- 200,000 reports of 400 vehicles that drive in circles for 83 minutes, one every 10 s, against 1,000 zones.
SELECT setseed(0.6);
CREATE TABLE source (id int, at timestamptz, geom geometry(Point, 4326));
CREATE TABLE zone (name text PRIMARY KEY, geom geometry(Polygon, 4326));
INSERT INTO zone
SELECT 'zone-' || n, ST_Buffer(ST_Point(10 + 0.5 * random(), 50 + 0.4 * random(), 4326), 0.002 + 0.004 * random())
FROM generate_series(1, 1000) n;
CREATE TABLE feed AS
WITH vehicle AS MATERIALIZED (
    SELECT id, 10 + 0.5 * random() AS x, 50 + 0.4 * random() AS y, 2 * pi() * random() AS heading
    FROM generate_series(1, 400) id)
SELECT id, timestamptz '2024-01-01Z' + (10 * step + id / 40.0) * interval '1 s' AS at,
       ST_Point(x + 0.05 * cos(heading + step / 50.0), y + 0.05 * sin(heading + step / 50.0), 4326) AS geom
FROM vehicle, generate_series(1, 500 * :scale) step ORDER BY at;
