-- name: pending
-- New records with no label or, if they came after the champion's step $made, with any missing; and every record of
-- the files that were asked for. Either is left out if its latest answer was for the same features, unless it was
-- asked for (or all are, $again) and that answer predates step $fresh.
CREATE OR REPLACE TEMP TABLE asked AS
SELECT record_id FROM records WHERE list_contains($files::INTEGER[], seq) AND replaced IS NOT NULL;
CREATE OR REPLACE TEMP TABLE answered AS
SELECT record_id, arg_max(fingerprint, batch_id) AS answered, max(batch_id) AS batch_id FROM issued
WHERE record_id IN (SELECT record_id FROM records WHERE seq >= $earliest) GROUP BY ALL;
SELECT COLUMNS('^(record_id|seq|fingerprint|batch_id|segment|f\d+)$')
FROM (
    SELECT *, list_contains($files::INTEGER[], seq) OR record_id IN (FROM asked) AS wanted
    FROM records WHERE replaced IS NULL AND seq >= $earliest
)
LEFT JOIN answered USING (record_id)
LEFT JOIN (
    SELECT record_id, count(*) AS labelled FROM labels
    WHERE record_id IN (SELECT record_id FROM records WHERE seq > $since) GROUP BY ALL
) USING (record_id)
WHERE (answered IS DISTINCT FROM fingerprint OR ((wanted OR $again) AND batch_id < $fresh))
  AND (wanted OR (seq > $since AND coalesce(labelled, 0) < if(seq > $made, $targets, 1)));

-- name: superseded
SELECT record_id, batch_id, $batch::INTEGER AS by_batch FROM scored WHERE batch_id IS NOT NULL;

-- name: add_batch
INSERT INTO issued SELECT record_id, $batch, $version, seq, fingerprint FROM scored;
INSERT INTO batches VALUES ($batch, $now, $version, $records, $unusual, $level, $threshold, $untracked, $beta);
