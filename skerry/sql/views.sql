-- Views over a Skerry workspace's Parquet tables. In your own DuckDB, either start in the workspace's folder or
--     SET VARIABLE skerry_workspace = '/path/to/workspace';
-- and then run this file. The views show each record's latest committed answer.

-- name: files_of
CREATE OR REPLACE TEMP MACRO files_of(name) AS TABLE
FROM read_parquet(coalesce(getvariable('skerry_workspace'), '.') || '/tables/' || name || '/*.parquet', hive_partitioning = false);

-- name: batches
CREATE OR REPLACE TEMP VIEW batches AS FROM files_of('batches');

-- name: answers
-- A batch counts once it is in `batches`, which is written last and so has to be opened first.
CREATE OR REPLACE TEMP MACRO answers(name, history) AS TABLE
WITH done AS MATERIALIZED (SELECT max(batch_id) AS last FROM batches)
SELECT answer.* FROM done, files_of(name) AS answer
ANTI JOIN (SELECT record_id, batch_id FROM done, files_of('superseded') WHERE by_batch <= last AND NOT history)
    USING (record_id, batch_id)
WHERE batch_id <= last;

-- name: intervals
CREATE OR REPLACE TEMP VIEW intervals AS FROM answers('intervals', false);

-- name: predictions
CREATE OR REPLACE TEMP VIEW predictions AS FROM answers('predictions', false);

-- name: all_intervals
CREATE OR REPLACE TEMP VIEW all_intervals AS FROM answers('intervals', true);

-- name: all_predictions
CREATE OR REPLACE TEMP VIEW all_predictions AS FROM answers('predictions', true);

-- name: quantiles
CREATE OR REPLACE TEMP VIEW quantiles AS FROM answers('quantiles', false);

-- name: chances
CREATE OR REPLACE TEMP VIEW chances AS FROM answers('chances', false);

-- name: superseded
CREATE OR REPLACE TEMP VIEW superseded AS FROM files_of('superseded') WHERE by_batch <= (SELECT max(batch_id) FROM batches);

-- name: outcomes
CREATE OR REPLACE TEMP VIEW outcomes AS
SELECT * EXCLUDE (seq) FROM files_of('outcomes') QUALIFY seq = max(seq) OVER (PARTITION BY record_id, target);

-- name: records
CREATE OR REPLACE TEMP VIEW records AS
SELECT * EXCLUDE (seq) FROM files_of('records') QUALIFY seq = max(seq) OVER (PARTITION BY record_id) AND line IS NOT NULL;

-- name: horizons
-- What each target of a forecast stands for, by its origin.
CREATE OR REPLACE TEMP VIEW horizons AS SELECT DISTINCT origin, target, name, statistic, step, time FROM files_of('horizons');

-- name: forecast_pieces
CREATE OR REPLACE TEMP VIEW forecast_pieces AS
SELECT entity AS series, origin, horizons.time, step, name AS target, statistic, level, piece, lower, upper, probability,
       median, unusual, unusual_column, record_id, intervals.model_version, batch_id, intervals.scored_at
FROM intervals JOIN predictions USING (record_id, target, level, batch_id) JOIN records USING (record_id)
JOIN horizons ON origin = records.time AND horizons.target = intervals.target;

-- name: forecasts
CREATE OR REPLACE TEMP VIEW forecasts AS SELECT * EXCLUDE (statistic) FROM forecast_pieces WHERE statistic IS NULL;

-- name: totals
CREATE OR REPLACE TEMP VIEW totals AS SELECT * EXCLUDE (time, step) FROM forecast_pieces WHERE statistic IS NOT NULL;

-- name: total_outcomes
CREATE OR REPLACE TEMP VIEW total_outcomes AS
SELECT * EXCLUDE (seq) FROM files_of('total_outcomes') QUALIFY seq = max(seq) OVER (PARTITION BY record_id, target);

-- name: coverage
CREATE OR REPLACE TEMP VIEW coverage AS FROM files_of('coverage');

-- name: frequencies
CREATE OR REPLACE TEMP VIEW frequencies AS FROM files_of('frequencies');

-- name: drift
CREATE OR REPLACE TEMP VIEW drift AS FROM files_of('drift');

-- name: verdicts
CREATE OR REPLACE TEMP VIEW verdicts AS FROM files_of('verdicts');

-- name: quarantine
CREATE OR REPLACE TEMP VIEW quarantine AS FROM files_of('quarantine');

-- name: validations
CREATE OR REPLACE TEMP VIEW validations AS FROM files_of('validations');

-- name: backtest
CREATE OR REPLACE TEMP VIEW backtest AS FROM files_of('backtest');

-- name: models
CREATE OR REPLACE TEMP VIEW models AS FROM files_of('models');

-- name: files
CREATE OR REPLACE TEMP VIEW files AS FROM files_of('files');

-- name: manifest
CREATE OR REPLACE TEMP VIEW manifest AS FROM files_of('manifest');

-- name: inside
-- Is this value inside the record's set? One row for each level.
CREATE OR REPLACE TEMP MACRO inside(record, name, value) AS TABLE
SELECT record_id, target, level, bool_or(value BETWEEN lower AND upper) AS inside,
       min(piece) FILTER (value BETWEEN lower AND upper) AS piece
FROM intervals WHERE record_id = record::VARCHAR AND target = name GROUP BY ALL ORDER BY level;

-- name: likeliest
-- Each set's most likely piece.
CREATE OR REPLACE TEMP VIEW likeliest AS
FROM intervals QUALIFY row_number() OVER (PARTITION BY record_id, target, level ORDER BY probability DESC, piece) = 1;

-- name: undecided
-- Sets with two or more pieces that each have at least this probability.
CREATE OR REPLACE TEMP MACRO undecided(at_least := 0.2) AS TABLE
SELECT record_id, target, level, count(*) AS likely_pieces,
       list({'lower': lower, 'upper': upper, 'probability': probability} ORDER BY piece) AS pieces
FROM intervals WHERE probability >= at_least GROUP BY ALL HAVING count(*) > 1;

-- name: worst_segments
-- Joint coverage by segment since a time, worst first. By default, since the start of the latest judged month.
CREATE OR REPLACE TEMP MACRO worst_segments(since := NULL) AS TABLE
SELECT segment, level, count(*) AS n, avg(covered::INTEGER) AS picp
FROM (
    SELECT record_id, level, bool_and(covered) AS covered FROM outcomes GROUP BY ALL
    HAVING max(judged_at) >= coalesce(since::TIMESTAMPTZ, (SELECT date_trunc('month', max(judged_at)) FROM outcomes))
       AND count(*) = (SELECT count(DISTINCT target) FROM coverage WHERE scope = 'target')
) JOIN records USING (record_id)
GROUP BY ALL ORDER BY picp, n DESC;

-- name: changes
-- How each answer changed between two model versions that both scored the record.
CREATE OR REPLACE TEMP MACRO changes(before, after) AS TABLE
WITH last AS (
    FROM all_predictions QUALIFY batch_id = max(batch_id) OVER (PARTITION BY record_id, model_version)
)
SELECT record_id, target, level, a.median AS median_before, b.median AS median_after,
       a.width AS width_before, b.width AS width_after, a.pieces AS pieces_before, b.pieces AS pieces_after
FROM last AS a JOIN last AS b USING (record_id, target, level)
WHERE a.model_version = before AND b.model_version = after;
