-- Tables that grow night by night are read from lists of their newest files, so a report's cost does not grow with them.

-- name: manifest
FROM manifest ORDER BY last_seq DESC, path;

-- name: models
FROM models ORDER BY model_version DESC;

-- name: last_run
SELECT run FROM verdicts WHERE run <> 'scoring' ORDER BY seq DESC LIMIT 1;

-- name: batch
FROM batches ORDER BY batch_id DESC LIMIT 1;

-- name: files
FROM files ORDER BY seq DESC LIMIT 5;

-- name: totals
SELECT count(*) AS files, sum(stored) AS stored, sum(quarantined) AS quarantined FROM files;

-- name: strata
-- The evaluation of a step or else the latest among the files, at the monitored level or else at its lowest.
FROM read_parquet($coverage, hive_partitioning = false) WHERE source = $source AND seq = coalesce($seq, seq)
QUALIFY rank() OVER (ORDER BY seq DESC, level <> $level, level) = 1
ORDER BY list_position($targets::VARCHAR[], target), list_position(['XS', 'S', 'M', 'L', 'XL'], stratum), stratum;

-- name: live_history
-- Unless the targets' units are $alike, each one's width counts as a share of its own median.
SELECT 'nightly' AS policy, max(evaluated_at) AS day, avg(picp) FILTER (scope = $promised) AS picp,
       avg(picp_low) FILTER (scope = $promised) AS picp_low, avg(picp_high) FILTER (scope = $promised) AS picp_high,
       avg(mpiw / unit) FILTER (scope = 'target') AS width
FROM (
    SELECT *, if($alike, 1, nullif(median(mpiw) OVER (PARTITION BY scope, target), 0)) AS unit
    FROM read_parquet($coverage, hive_partitioning = false) WHERE source = 'live' AND level = $level
)
GROUP BY seq QUALIFY row_number() OVER (ORDER BY seq DESC) <= $nights ORDER BY day, seq;

-- name: replay_history
-- Each day's last 30 days. `whole` is false until there are that many.
SELECT policy, day, sum(covered) OVER month / sum(n) OVER month AS picp, sum(width * n) OVER month / sum(n) OVER month AS width,
       day >= least(min(day) OVER () + INTERVAL 29 DAYS, max(day) OVER ()) AS whole
FROM backtest WINDOW month AS (PARTITION BY policy ORDER BY day RANGE INTERVAL 29 DAYS PRECEDING) ORDER BY day;

-- name: policies
SELECT policy, sum(n) AS n, sum(covered) / sum(n) AS picp, weighted_avg(width, n) AS width, weighted_avg(set_score, n) AS set_score
FROM backtest GROUP BY policy ORDER BY policy DESC;

-- name: replayed
-- The outcomes of the records with $least labels or more; past $most records, an even sample.
WITH complete AS (
    FROM outcomes JOIN records USING (record_id)
    WHERE level = $level AND time >= (SELECT min(day) FROM backtest)
      AND md5_number_upper(record_id) / 2 ** 64 * (SELECT sum(n) FROM backtest WHERE policy = 'nightly') < $most
    QUALIFY count(*) OVER (PARTITION BY record_id) >= $least
)
SELECT dense_rank() OVER (ORDER BY record_id) - 1 AS record, target, missed_by, width, median, segment,
       floor(epoch(time) / $seconds) AS cluster
FROM complete;

-- name: bands
-- The latest answers for some series, from origins since a time. A forecast's id ends in its origin.
WITH wanted AS MATERIALIZED (
    SELECT DISTINCT series, origin, time, target, name,
           concat_ws('|', nullif(series, ''), regexp_replace(strftime(origin, '%Y-%m-%dT%H:%M:%S.%f'), '(T00:00:00)?\.0+$', '')) AS record_id
    FROM read_parquet($horizons, hive_partitioning = false), unnest($names::VARCHAR[]) AS shown(series)
    WHERE statistic IS NULL AND origin >= $start
)
SELECT series, origin, time, name AS target, lower, upper, median
FROM wanted JOIN read_parquet($intervals, hive_partitioning = false) AS pieces USING (record_id, target)
JOIN read_parquet($predictions, hive_partitioning = false) AS medians USING (record_id, target, level, batch_id)
WHERE level = $level QUALIFY batch_id = max(batch_id) OVER (PARTITION BY record_id) ORDER BY origin, time, lower;

-- name: by_series
-- The least covered first.
SELECT regexp_replace(record_id, '\|[^|]*$', '') AS series, count(*) AS n, avg((steps = 1)::INTEGER) AS picp,
       avg(steps) AS steps, avg(width) AS width, count(*) OVER () AS series_count
FROM (
    SELECT record_id, avg(covered::INTEGER) AS steps, avg(width) AS width FROM (
        FROM (FROM read_parquet($outcomes, hive_partitioning = false) WHERE level = $level LIMIT 10 * $most)
        QUALIFY seq = max(seq) OVER (PARTITION BY record_id, target)
    ) GROUP BY ALL
)
GROUP BY 1 ORDER BY 3, 4, 1 LIMIT 20;

-- name: signals
-- Each signal's last check, the furthest beyond its threshold first.
FROM read_parquet($drift, hive_partitioning = false) QUALIFY seq = max(seq) OVER (PARTITION BY signal)
ORDER BY statistic / threshold DESC, signal;

-- name: alarms
SELECT DISTINCT checked_at FROM read_parquet($drift, hive_partitioning = false)
WHERE alarm AND signal = 'coverage' AND checked_at >= coalesce($start, checked_at);

-- name: judged_batches
SELECT DISTINCT batch_id FROM (FROM read_parquet($outcomes, hive_partitioning = false) LIMIT $most) ORDER BY batch_id DESC LIMIT 30;

-- name: reliability
-- For each tenth of probability: how often the pieces that were issued held their label.
SELECT avg(probability) AS probability, avg((actual BETWEEN lower AND upper)::INTEGER) AS held
FROM (
    FROM (FROM read_parquet($outcomes, hive_partitioning = false) LIMIT $most) WHERE level = $level
    QUALIFY seq = max(seq) OVER (PARTITION BY record_id, target)
)
JOIN (
    FROM read_parquet($intervals, hive_partitioning = false) WHERE list_contains($batches::INTEGER[], batch_id) LIMIT 2 * $most
) USING (record_id, target, level, batch_id)
GROUP BY least(floor(probability * 10), 9) HAVING count(*) >= 10 ORDER BY probability;

-- name: frequencies
-- The champion's test records, and the latest live figures.
FROM read_parquet($frequencies, hive_partitioning = false) WHERE source = 'live' OR seq = $champion
QUALIFY seq = max(seq) OVER (PARTITION BY source)
ORDER BY band IS NOT NULL, list_position($targets::VARCHAR[], target), question DESC, asked, band, source DESC;

-- name: checks
SELECT *, count(*) OVER () AS checks, count(*) FILTER (NOT success) OVER () AS failed
FROM read_parquet($validations, hive_partitioning = false) ORDER BY success, seq DESC, unexpected DESC LIMIT 20;

-- name: quarantine
-- The commonest reasons, each with its first row.
SELECT file, column_name, reason, count(*) AS n, min(line) AS line, arg_min(value, line) AS value
FROM (FROM read_parquet($quarantine, hive_partitioning = false) LIMIT $most)
GROUP BY ALL ORDER BY max(ingested_at) DESC, n DESC, line LIMIT 20;
