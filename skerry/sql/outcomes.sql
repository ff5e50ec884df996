-- name: due
-- Each new or corrected label, with the last batch that answered its record before the label was first known.
-- A record that had any label when the batch's model was made may have been trained on, and is left out. So is a
-- label that has been judged, as most have when a damaged batch comes back, and one of weight 0.
WITH touched AS MATERIALIZED (
    SELECT DISTINCT record_id FROM current_labels ANTI JOIN (FROM weights WHERE weight = 0) USING (record_id) WHERE seq > $since
), label AS (
    SELECT *, min(first_seq) OVER (PARTITION BY record_id) AS first_labelled
    FROM current_labels SEMI JOIN touched USING (record_id)
), answer AS (
    SELECT * RENAME (record_id AS id) FROM issued SEMI JOIN touched USING (record_id)
)
SELECT record_id, ($targets::VARCHAR[])[target + 1] AS target, value AS actual, batch_id, record_seq
FROM label ASOF JOIN answer ON label.record_id = answer.id AND label.first_seq > answer.batch_id
JOIN models USING (model_version)
WHERE label.seq > $since AND first_labelled > models.seq
  AND NOT EXISTS (
      FROM outcomes WHERE outcomes.seq > $since AND outcomes.seq > label.seq AND outcomes.record_id = label.record_id
          AND outcomes.target = ($targets::VARCHAR[])[label.target + 1]
  );

-- name: batches_of_due
SELECT list(DISTINCT batch_id) FROM due;

-- name: judge_due
-- Against the published files themselves, so that an outcome cannot disagree with what users were told.
SELECT record_id, target, level, actual, missed_by = 0 AS covered, width, missed_by, median,
       model_version, batch_id, scored_at, $now AS judged_at, $seq AS seq, record_seq
FROM (
    SELECT record_id, target, level, batch_id, actual, record_seq, min(greatest(lower - actual, actual - upper, 0)) AS missed_by
    FROM due JOIN read_parquet($intervals, hive_partitioning = false) USING (record_id, target, batch_id) GROUP BY ALL
)
JOIN read_parquet($predictions, hive_partitioning = false) USING (record_id, target, level, batch_id);

-- name: keep_outcomes
INSERT INTO outcomes BY NAME FROM judged;
SELECT * EXCLUDE (record_seq) FROM judged;

-- name: due_totals
-- As `due`, for the totals and peaks of the whole forecasts that this step has judged.
SELECT record_id, ($names::VARCHAR[])[number + 1] || ' ' || statistic AS target, actual, batch_id, record_seq
FROM (
    SELECT record_id, batch_id, record_seq, target // $horizon AS number, sum(value) AS total, max(value) AS peak
    FROM (SELECT record_id, min(batch_id) AS batch_id, min(record_seq) AS record_seq FROM outcomes WHERE seq = $seq GROUP BY ALL)
    JOIN current_labels USING (record_id) GROUP BY ALL HAVING count(*) = $horizon
) UNPIVOT (actual FOR statistic IN (total, peak));

-- name: keep_total_outcomes
INSERT INTO total_outcomes BY NAME FROM judged;
SELECT * EXCLUDE (record_seq) FROM judged;

-- name: tallies
-- Of the sets that were issued after step $settled. Misses are the weighted share, times the count.
SELECT level, count(*) FILTER (counted) AS records,
       count(*) FILTER (counted AND judged = $targets) AS complete,
       complete * coalesce(weighted_avg(first.missed::INTEGER, if(counted AND judged = $targets, own, NULL)), 0) AS missed,
       coalesce(sum(new_labels) FILTER (counted), 0)::BIGINT AS labels,
       labels * coalesce(weighted_avg(new_misses / new_labels, if(counted, own * new_labels, NULL)), 0) AS missed_labels,
       coalesce(avg(own) FILTER (counted) ** 2 / avg(own ** 2) FILTER (counted), 1) AS worth
FROM (
    SELECT *, coalesce(weight, 1) AS own, batch_id > $settled AND own > 0 AS counted
    FROM first_judged($step) LEFT JOIN weights USING (record_id)
) AS first GROUP BY level;

-- name: deliveries
-- For each target, the latest nights up to a time that judged its labels, oldest first, with their delays in days.
SELECT target, max(judged_at) AS judged_at, avg(delay) AS delay, max(delay) AS longest_delay
FROM (SELECT *, epoch(judged_at - scored_at) / 86400 AS delay FROM outcomes WHERE judged_at <= $now)
GROUP BY target, seq QUALIFY row_number() OVER (PARTITION BY target ORDER BY seq DESC) <= $most ORDER BY judged_at;

-- name: waiting_since
-- For each target, the first batch after all that have had a label of it judged.
SELECT target, epoch(min(scored_at))
FROM unnest($targets::VARCHAR[]) AS wanted(target)
LEFT JOIN (SELECT target, max(batch_id) AS last FROM outcomes WHERE judged_at <= $now GROUP BY ALL) USING (target)
JOIN batches ON batch_id > coalesce(last, 0) AND scored_at <= $now
GROUP BY ALL;

-- name: any_replaced
SELECT count(*) > 0 FROM records WHERE replaced > $since;

-- name: levels
SELECT list(DISTINCT level ORDER BY level) FROM outcomes WHERE judged_at > $since AND judged_at <= $until;

-- name: window
-- At one level, the labels that were first judged between two times, as they stood at the second.
-- Past $most of them, an even sample of the records.
WITH touched AS MATERIALIZED (
    SELECT record_id FROM query_table($table) WHERE level = $level AND judged_at > $since AND judged_at <= $until
), latest AS (
    SELECT *, min(seq) OVER label AS turn
    FROM query_table($table) SEMI JOIN (FROM touched WHERE sampled(record_id, (SELECT count(*) FROM touched), $most)) USING (record_id)
    WHERE level = $level AND judged_at <= $until
    WINDOW label AS (PARTITION BY record_id, target)
    QUALIFY seq = max(seq) OVER label AND min(judged_at) OVER label > $since
)
SELECT dense_rank() OVER (ORDER BY record_id) - 1 AS record, target, missed_by, width, median, segment, turn,
       lower(entity) AS cluster, weight
FROM latest JOIN (SELECT record_id, seq AS record_seq, segment, entity FROM records) USING (record_id, record_seq)
LEFT JOIN weights USING (record_id) WHERE weight IS DISTINCT FROM 0;

-- name: labels_of_window
-- The labels that were judged between two times, each with its batch. Past $most of them, an even sample of records.
WITH own AS MATERIALIZED (
    SELECT record_id, target, arg_max(actual, seq) AS actual, max(batch_id) AS batch_id
    FROM outcomes WHERE judged_at > $since AND judged_at <= $until GROUP BY ALL
)
SELECT own.*, coalesce(weight, 1) AS weight FROM own LEFT JOIN weights USING (record_id)
WHERE sampled(record_id, (SELECT count(*) FROM own), $most) AND weight IS DISTINCT FROM 0;

-- name: quantile_trials
-- `due` is those labels. The records of one batch miss together.
SELECT target, 'quantile' AS question, "quantile" AS asked, value AS answer, actual, batch_id AS cluster, weight
FROM due JOIN read_parquet($files, hive_partitioning = false) USING (record_id, target, batch_id);

-- name: chance_trials
SELECT target, 'above' AS question, above AS asked, probability AS answer, actual, batch_id AS cluster, weight
FROM due JOIN read_parquet($files, hive_partitioning = false) USING (record_id, target, batch_id);

-- name: of_records
-- The latest outcomes of the records in the list $ids, which are numbered by their place in it.
SELECT record, target, missed_by, width, median, NULL AS cluster
FROM (SELECT unnest(ids) AS record_id, generate_subscripts(ids, 1) - 1 AS record FROM (SELECT $ids::VARCHAR[] AS ids))
JOIN (
    FROM query_table($table) WHERE level = $level QUALIFY seq = max(seq) OVER (PARTITION BY record_id, target)
) USING (record_id);
