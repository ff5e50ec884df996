-- The observations of a forecasting workspace, and the records that are made of them.
-- A record's features say where its window lies: f0 is its series, f1 its origin, and f2 the step that it sees up to.

-- name: all
SELECT series, key, first, last FROM series ORDER BY series;

-- name: arriving
SELECT min(position), max(position), count(*) FILTER (col < $targets) FROM arriving;

-- name: add
-- `arriving` has a row for each cell, and `new_series` the series that are not listed yet.
-- The two readings of an hour that a change of clocks repeats are averaged.
INSERT INTO series BY NAME FROM new_series;
INSERT INTO observations
SELECT series, position, col, new.value, coalesce(old.version + 1, 0), $seq
FROM (SELECT series, position, col, avg(value) AS value FROM arriving GROUP BY ALL) AS new
LEFT JOIN (
    SELECT series, position, col, max(version) AS version, arg_max(value, version) AS value
    FROM observations WHERE position BETWEEN $first AND $last GROUP BY ALL
) AS old USING (series, position, col)
WHERE new.value IS DISTINCT FROM old.value
ORDER BY position // 32;  -- so that a night skips old history unread
UPDATE series
SET first = least(series.first, new.first), last = greatest(series.last, new.last), changed = $seq,
    unlabelled_from = least(unlabelled_from, series.last + 1, new.first)
FROM (
    SELECT series, min(position) FILTER (col < $targets) AS first, max(position) FILTER (col < $targets) AS last
    FROM observations WHERE seq = $seq GROUP BY ALL
) AS new WHERE series.series = new.series;
SELECT count(*), count(*) FILTER (col < $targets AND version > 0) FROM observations WHERE seq = $seq;

-- name: disagreeing
SELECT coalesce(list(DISTINCT position ORDER BY position), []) FROM (
    SELECT position FROM arriving WHERE col < $targets GROUP BY series, position, col HAVING min(value) < max(value)
);

-- name: latest
SELECT position, count(*) AS count FROM observations WHERE position >= $start AND col < $targets AND version = 0
GROUP BY ALL ORDER BY position;

-- name: cells
-- `wanted` has a stretch of each series.
SELECT number, position, col, version, value, seq
FROM observations JOIN wanted USING (series)
WHERE position >= $start AND position < $end AND position >= wanted.start AND position < wanted.end AND col < $columns;

-- name: completed
-- The labels of the forecasts whose series has passed their horizon, where any can be new. `intake.add_labels` is next.
CREATE OR REPLACE TEMP TABLE arriving_labels AS
WITH complete AS MATERIALIZED (
    SELECT record_id, series, f1::BIGINT AS origin FROM records JOIN series ON f0 = series
    WHERE replaced IS NULL AND f1 + $horizon > $start AND f1 + $horizon > unlabelled_from AND f1 + $horizon - 1 <= last
), latest AS (
    SELECT series, position, col, arg_max(value, version) AS value FROM observations
    WHERE position > $start - $horizon AND col < $targets GROUP BY ALL
)
SELECT record_id, (col * $horizon + step)::SMALLINT AS target, value
FROM (SELECT *, origin + step AS position FROM complete, range($horizon) AS steps(step)) JOIN latest USING (series, position);
UPDATE series SET unlabelled_from = NULL WHERE unlabelled_from IS NOT NULL;

-- name: unlabelled_from
-- Values from before the first forecast, as a backfill brings, are no labels.
SELECT max(position) FROM (SELECT min(unlabelled_from) AS position FROM series UNION ALL SELECT min(f1)::BIGINT FROM records)
WHERE EXISTS (FROM series WHERE unlabelled_from IS NOT NULL);

-- name: newest_steps
SELECT coalesce(list(DISTINCT seq), []) FROM records WHERE f1 = $origin AND replaced IS NULL;

-- name: forecast_from
-- A record for each series that has not stopped, unless it has one with all that is known. It gives the new ones.
CREATE OR REPLACE TEMP TABLE due AS
SELECT concat_ws('|', name, $spelled::VARCHAR) AS record_id, series, name, changed FROM series
WHERE last >= $origin - $core
  AND (series, changed) NOT IN (SELECT (f0::INTEGER, fingerprint::INTEGER) FROM records WHERE f1 = $origin);
UPDATE records SET replaced = $seq WHERE f1 = $origin AND replaced IS NULL AND f0 IN (SELECT series FROM due);
INSERT INTO records BY NAME
SELECT record_id, $seq AS seq, series + 1 AS line, changed AS fingerprint, $time AS time, name AS entity,
       series AS f0, $origin AS f1, $seq AS f2
FROM due ORDER BY series;
SELECT record_id, time, entity, segment, NULL::VARCHAR AS file, line, seq FROM records WHERE seq = $seq;

-- name: stopped
SELECT name FROM series WHERE last < $origin - $core ORDER BY last DESC, series;

-- name: origins
-- Those that have been forecast from, each with the last step that did so.
SELECT f1::BIGINT AS origin, max(seq) AS seq FROM records GROUP BY ALL ORDER BY origin;

-- name: of_chosen
SELECT f0::BIGINT AS series, f1::BIGINT AS origin, f2::BIGINT AS as_of, turn
FROM chosen JOIN records USING (record_id, seq) WHERE f1 >= $start ORDER BY n;

-- name: judged
-- Past $most of them, an even sample.
WITH own AS MATERIALIZED (FROM records SEMI JOIN outcomes USING (record_id) WHERE replaced IS NULL)
SELECT record_id, time, segment, f0, f1, f2 FROM own WHERE sampled(record_id, (SELECT count(*) FROM own), $most)
ORDER BY f1, f0;

-- name: largest
-- By the first target's size since a position.
SELECT series, any_value(name) AS name FROM observations JOIN series USING (series)
WHERE position >= $start AND col = 0 GROUP BY series ORDER BY avg(abs(value)) DESC, series LIMIT $most;
