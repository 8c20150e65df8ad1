-- rule: EVENT ENTER(PING p, ZONE z) || EXIT(PING p, ZONE z) PER id
-- watch: SELECT cepdb.watch_zones('zone', 'name', 'geom'), cepdb.watch('source', 'PING', time_column => 'at')
-- 200,000 reports of 10,000 vehicles. The same 1,000 zones are laid out in each of :tiles tiles, and the vehicles
-- are dealt among the tiles. So more tiles mean more zones, all in use, just as sparse and with the same matches.
SELECT setseed(0.5);
CREATE TABLE source (id int, at timestamptz, geom geometry(Point, 4326));
CREATE TABLE tile AS SELECT n, 10 + mod(n, 10) AS west, 40 + n / 10 AS south FROM generate_series(0, :tiles - 1) n;
CREATE TABLE zone (id serial PRIMARY KEY, name text, geom geometry(Polygon, 4326));
WITH pattern AS MATERIALIZED (
    SELECT 'zone-' || n AS name, ST_Buffer(ST_Point(0.5 * random(), 0.4 * random(), 4326), 0.002 + 0.004 * random()) AS geom
    FROM generate_series(1, 1000) n)
INSERT INTO zone (name, geom) SELECT name, ST_Translate(geom, west, south) FROM pattern, tile;
CREATE TABLE feed AS
WITH vehicle AS MATERIALIZED (
    SELECT id, 0.5 * random() AS x, 0.4 * random() AS y, 2 * pi() * random() AS heading FROM generate_series(1, 10000) id)
SELECT id, timestamptz '2024-01-01Z' + (10 * step + id / 1000.0) * interval '1 s' AS at,
       ST_Point(west + x + 0.02 * cos(heading + step / 20.0), south + y + 0.02 * sin(heading + step / 20.0), 4326) AS geom
FROM vehicle JOIN tile ON tile.n = mod(id, :tiles), generate_series(1, 20 * :scale) step ORDER BY at;
