-- rule: EVENT (TICK t) PER id PATTERN (s down+ up+ e) DEFINE down AS t.price < PREV(t).price, up AS t.price > PREV(t).price, e AS t.price <= PREV(t).price RETURN s.price AS high, down.price AS low, up.price AS recovered
-- watch: SELECT cepdb.watch('source', 'TICK', time_column => 'at')
-- A million ticks of 1,000 symbols, one every 10 s for each. A price moves by up to 5 cents, and one in 11 stays.
SELECT setseed(0.3);
CREATE TABLE source (id text, at timestamptz, price int);
CREATE TABLE feed AS
WITH tick AS MATERIALIZED (
    SELECT symbol, step, floor(random() * 11)::int - 5 AS move
    FROM generate_series(1, 1000) symbol, generate_series(1, 1000 * :scale) step)
SELECT 'S' || symbol AS id, timestamptz '2024-01-01Z' + (1000 * step + symbol) * interval '10 ms' AS at,
       10000 + sum(move) OVER (PARTITION BY symbol ORDER BY step)::int AS price
FROM tick ORDER BY at;
