-- name: due
-- Each new or corrected label, with the last batch that answered its record before the label was first known.
-- A record that had any label when the batch's model was made may have been trained on, and is left out.
CREATE TEMP TABLE touched AS SELECT DISTINCT record_id FROM labels WHERE seq > $since;
CREATE TEMP TABLE due AS
SELECT record_id, ($targets::VARCHAR[])[target + 1] AS target, value AS actual, batch_id, record_seq, known
FROM (SELECT *, min(first_seq) OVER (PARTITION BY record_id) AS known FROM labels SEMI JOIN touched USING (record_id)) AS label
ASOF JOIN (SELECT * RENAME (record_id AS id) FROM issued SEMI JOIN touched USING (record_id)) AS answer
    ON label.record_id = answer.id AND label.first_seq > answer.batch_id
JOIN models USING (model_version)
WHERE label.seq > $since AND known > models.seq;
SELECT list(DISTINCT batch_id) FROM due;

-- name: judge
-- Against the published files themselves, so that an outcome cannot disagree with what users were told.
INSERT INTO outcomes BY NAME
SELECT record_id, target, level, actual, missed_by = 0 AS covered, width, missed_by, median,
       model_version, batch_id, scored_at, $now AS judged_at, $seq AS seq, record_seq
FROM (
    SELECT record_id, target, level, batch_id, actual, record_seq, min(greatest(lower - actual, actual - upper, 0)) AS missed_by
    FROM due JOIN read_parquet($intervals, hive_partitioning = false) USING (record_id, target, batch_id) GROUP BY ALL
)
JOIN read_parquet($predictions, hive_partitioning = false) USING (record_id, target, level, batch_id);
SELECT * EXCLUDE (record_seq) FROM outcomes WHERE seq = $seq;

-- name: fresh
-- Records with a label that was first judged tonight.
CREATE TEMP TABLE fresh AS
SELECT record_id, level, max(record_seq) AS seq, count(*) = $targets AS complete, NOT bool_and(covered) AS missed,
       count(*) FILTER (first_seq = $seq) AS cells, count(*) FILTER (first_seq = $seq AND NOT covered) AS missed_cells
FROM (
    SELECT record_id, target, level, arg_max(covered, seq) AS covered, min(seq) AS first_seq, max(record_seq) AS record_seq
    FROM outcomes SEMI JOIN due USING (record_id) GROUP BY ALL
)
GROUP BY record_id, level HAVING max(first_seq) = $seq;

-- name: tallies
SELECT level, segment, count(*) AS records, count(*) FILTER (complete) AS complete,
       count(*) FILTER (complete AND missed) AS missed, sum(cells)::BIGINT AS cells, sum(missed_cells)::BIGINT AS missed_cells
FROM fresh JOIN records USING (record_id, seq) GROUP BY ALL;

-- name: choose_fresh
-- Whichever model answered them, as long as the champion, made at step $made, has seen none of their labels.
CREATE OR REPLACE TEMP TABLE chosen AS
SELECT record_id, max(seq) AS seq, record_id AS unit, row_number() OVER (ORDER BY md5(record_id)) - 1 AS n
FROM fresh SEMI JOIN (FROM due WHERE known > $made) USING (record_id) GROUP BY record_id QUALIFY n < $most;

-- name: levels
SELECT list(DISTINCT level) FROM outcomes WHERE judged_at > $since;

-- name: window
-- The latest outcomes at one level since a time; past $most of them, an even sample of the records.
WITH recent AS (
    FROM outcomes WHERE level = $level AND judged_at > $since
)
SELECT dense_rank() OVER (ORDER BY record_id) - 1 AS n, list_position($targets::VARCHAR[], target) - 1 AS target,
       covered, width, median, segment, coalesce(lower(entity), floor(epoch(time) / $period::DOUBLE)::VARCHAR, record_id) AS unit
FROM (
    FROM recent WHERE md5_number_upper(record_id) / 2 ** 64 * (SELECT count(*) FROM recent) < $most
    QUALIFY seq = max(seq) OVER (PARTITION BY record_id, target)
) AS outcome
JOIN (SELECT record_id, seq AS record_seq, segment, entity, time FROM records) USING (record_id, record_seq);

-- name: newest_records
-- Tonight's records or, if they are few, the latest $least since the champion was made; at most about $most.
WITH sizes AS (
    SELECT seq, count(*) AS n, sum(count(*)) OVER (ORDER BY seq DESC) AS total FROM records WHERE seq > $made GROUP BY seq
), wanted AS (FROM sizes WHERE seq > $since OR total - n < $least)
SELECT COLUMNS('^f\d+$') FROM records
WHERE seq > $made AND seq IN (SELECT seq FROM wanted) AND (SELECT max(seq) FROM sizes) > $since
  AND hash(line, seq) / 2 ** 64 * (SELECT sum(n) FROM wanted) < $most;

-- name: has_labels_since
SELECT count(*) > 0 FROM labels WHERE seq > $since;

-- name: all_outcomes
SELECT record_id, target, width, missed_by FROM outcomes WHERE level = $level;
