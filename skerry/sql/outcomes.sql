-- name: due
-- Each new or corrected label, with the last batch that answered its record before the label was first known.
-- A record that had any label when the batch's model was made may have been trained on, and is left out.
WITH touched AS MATERIALIZED (
    SELECT DISTINCT record_id FROM current_labels WHERE seq > $since
), label AS (
    SELECT *, min(first_seq) OVER (PARTITION BY record_id) AS first_labelled
    FROM current_labels SEMI JOIN touched USING (record_id)
), answer AS (
    SELECT * RENAME (record_id AS id) FROM issued SEMI JOIN touched USING (record_id)
)
SELECT record_id, ($targets::VARCHAR[])[target + 1] AS target, value AS actual, batch_id, record_seq
FROM label ASOF JOIN answer ON label.record_id = answer.id AND label.first_seq > answer.batch_id
JOIN models USING (model_version)
WHERE label.seq > $since AND first_labelled > models.seq;

-- name: batches_of_due
SELECT list(DISTINCT batch_id) FROM due;

-- name: judge_due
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

-- name: tallies
SELECT level, segment, count(*) AS records,
       count(*) FILTER (judged = $targets) AS complete, count(*) FILTER (judged = $targets AND missed) AS missed,
       sum(new_labels)::BIGINT AS labels, sum(new_misses)::BIGINT AS missed_labels
FROM first_judged($step) JOIN records USING (record_id, seq) GROUP BY ALL;

-- name: levels
SELECT list(DISTINCT level) FROM outcomes WHERE judged_at > $since;

-- name: window
-- The latest outcomes at one level since a time; past $most of them, an even sample of the records.
WITH recent AS (
    FROM outcomes WHERE level = $level AND judged_at > $since
), latest AS (
    FROM recent WHERE sampled(record_id, (SELECT count(*) FROM recent), $most)
    QUALIFY seq = max(seq) OVER (PARTITION BY record_id, target)
)
SELECT dense_rank() OVER (ORDER BY record_id) - 1 AS record, target, missed_by, width, median, segment,
       CASE WHEN $clustered THEN cluster_of(record_id, entity, time, $period) END AS cluster
FROM latest JOIN (SELECT record_id, seq AS record_seq, segment, entity, time FROM records) USING (record_id, record_seq);

-- name: of_records
-- The latest outcomes of the records in the list $ids, which are numbered by their place in it.
SELECT record, target, missed_by, width, median, NULL AS cluster
FROM (SELECT unnest(ids) AS record_id, generate_subscripts(ids, 1) - 1 AS record FROM (SELECT $ids::VARCHAR[] AS ids))
JOIN (
    FROM outcomes WHERE level = $level QUALIFY seq = max(seq) OVER (PARTITION BY record_id, target)
) USING (record_id);
