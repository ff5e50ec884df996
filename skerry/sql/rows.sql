-- Choosing labelled rows. Each query that chooses fills `chosen`, which `features` and `labels` then read.

-- name: periods
SELECT count(DISTINCT epoch(time) // 86400), count(DISTINCT epoch(time) // 3600), count(DISTINCT epoch(time) // 60),
       count(DISTINCT time)
FROM records SEMI JOIN labels USING (record_id) WHERE replaced IS NULL;

-- name: placed
-- A unit's place in [0, 1) decides its role. MD5 gives the same place under every version of DuckDB.
CREATE OR REPLACE TEMP TABLE placed AS
SELECT record_id, seq, unit, md5_number_lower($salt || unit) / 2 ** 64 AS place, time, labelled_seq, complete
FROM (
    SELECT *, coalesce(lower(entity), floor(epoch(time) / $period::DOUBLE)::BIGINT::VARCHAR, record_id) AS unit
    FROM records WHERE replaced IS NULL
)
JOIN (SELECT record_id, max(seq) AS labelled_seq, count(*) = $targets AS complete FROM labels GROUP BY ALL) USING (record_id);

-- name: place_of_nth
-- How far down the calibration share must reach to hold $nth rows or entities.
SELECT min(place), count(*) FROM (
    SELECT any_value(place) AS place FROM placed WHERE place < $test AND complete
    GROUP BY CASE WHEN $entities THEN unit ELSE record_id END ORDER BY place DESC LIMIT $nth
);

-- name: count
SELECT count(*) FROM placed WHERE place >= $low AND place < $high;

-- name: role
-- Past $most rows, an even sample of them.
CREATE OR REPLACE TEMP TABLE chosen AS
WITH own AS (FROM placed WHERE place >= $low AND place < $high)
SELECT record_id, seq, unit, row_number() OVER (ORDER BY place, record_id) - 1 AS n FROM own
WHERE md5_number_upper(record_id) / 2 ** 64 * (SELECT count(*) FROM own) < $most;

-- name: recent
-- Rows labelled since a step, topped up to $least with the latest before it.
CREATE OR REPLACE TEMP TABLE chosen AS
SELECT record_id, seq, unit, row_number() OVER (ORDER BY labelled_seq DESC, time DESC, record_id) - 1 AS n
FROM placed WHERE place >= $low AND place < $high
QUALIFY n < $most AND (labelled_seq > $since OR n < $least);

-- name: features
SELECT n, unit, COLUMNS('^(segment|f\d+)$') FROM chosen JOIN records USING (record_id, seq);

-- name: labels
SELECT n, target, value FROM chosen JOIN labels USING (record_id);
