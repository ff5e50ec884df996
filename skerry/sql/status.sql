-- Over the views. Times leave as text, so that no time zone package is needed to read them.

-- name: stored
SELECT count(*) AS files, coalesce(sum(stored), 0) AS stored, coalesce(sum(quarantined), 0) AS quarantined FROM files;

-- name: champion
SELECT model_version, pinned, strftime(trained_at, '%Y-%m-%d %H:%M UTC') AS trained,
       level, picp, picp_low, picp_high, n_test AS n
FROM models WHERE status = 'champion';

-- name: batch
SELECT "records", model_version, strftime(scored_at, '%Y-%m-%d %H:%M UTC') AS scored FROM batches ORDER BY batch_id DESC LIMIT 1;

-- name: live
-- Joint or, where no record is fully labelled, the worst target's.
SELECT level, target, picp, picp_low, picp_high, n, strftime(evaluated_at, '%Y-%m-%d') AS day
FROM (FROM coverage WHERE source = 'live' AND scope IN ('joint', 'target') QUALIFY seq = max(seq) OVER ())
QUALIFY row_number() OVER (PARTITION BY level ORDER BY scope, picp) = 1 ORDER BY level;

-- name: verdict
SELECT verdict, reasons, advice, strftime(decided_at, '%Y-%m-%d %H:%M UTC') AS decided FROM verdicts ORDER BY seq DESC LIMIT 1;

-- name: alarms
-- Each signal's last check of the champion, and the last night's alarms even if a new version has answered them.
SELECT signal, statistic, threshold, action FROM (
    FROM drift QUALIFY seq = max(seq) OVER (PARTITION BY signal)
    AND (seq = max(seq) OVER () OR model_version = (SELECT model_version FROM models WHERE status = 'champion'))
) WHERE alarm ORDER BY signal LIKE 'feature:%', statistic DESC LIMIT 10;

-- name: models
SELECT model_version AS version, status || if(pinned, ', pinned', '') AS status, strftime(created_at, '%Y-%m-%d %H:%M') AS created,
       n_train AS trained_on, level, round(picp, 3) AS test_coverage, mpiw AS width, reason
FROM models ORDER BY model_version;
