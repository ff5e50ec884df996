-- name: pending
-- The records to score, each with the batch of its latest answer.
WITH candidates AS (
    -- A file that was asked for counts even where a later file has replaced its record.
    SELECT *, list_contains($files::INTEGER[], seq) OR record_id IN (
        SELECT record_id FROM records WHERE list_contains($files::INTEGER[], seq) AND replaced IS NOT NULL
    ) AS asked_for
    FROM featured WHERE replaced IS NULL AND seq >= $earliest
), answered AS (
    SELECT record_id, arg_max(fingerprint, batch_id) AS answered_fingerprint, max(batch_id) AS batch_id
    FROM issued SEMI JOIN (FROM records WHERE seq >= $earliest) USING (record_id) GROUP BY ALL
), labelled AS (
    SELECT record_id, count(*) AS label_count
    FROM current_labels SEMI JOIN (FROM records WHERE seq > $new_after) USING (record_id) GROUP BY ALL
)
SELECT record_id, seq, fingerprint, batch_id, segment, unnest(features)
FROM candidates LEFT JOIN answered USING (record_id) LEFT JOIN labelled USING (record_id)
WHERE (
    asked_for
    -- A new record waits if it has no label or, where the champion cannot have trained on it, lacks any.
    OR (seq > $new_after AND coalesce(label_count, 0) < if(seq > $champion_seq, $targets, 1))
) AND (
    answered_fingerprint IS DISTINCT FROM fingerprint
    -- An answer by another champion, from before a break or at other levels is renewed only on request.
    OR ((asked_for OR $renew_all) AND batch_id < $outdated_before)
);

-- name: superseded
-- `scored` is the pending records, read back from their shards.
SELECT record_id, batch_id, $batch::INTEGER AS by_batch FROM scored WHERE batch_id IS NOT NULL;

-- name: add_batch
INSERT INTO issued SELECT record_id, $batch, $version, seq, fingerprint FROM scored;
INSERT INTO batches VALUES ($batch, $now, $version, $records, $unusual, $level, $threshold, $untracked, exp(-$threshold));

-- name: newest_records
-- The records since step $since or, if they are few, the latest $least since the champion's; at most about $most.
WITH sizes AS (
    SELECT seq, count(*) AS n, sum(count(*)) OVER (ORDER BY seq DESC) AS total
    FROM records WHERE seq > $champion_seq GROUP BY seq
), wanted AS (FROM sizes WHERE seq > $since OR total - n < $least)
SELECT unnest(features) FROM featured
WHERE seq > $champion_seq AND seq IN (SELECT seq FROM wanted) AND (SELECT max(seq) FROM sizes) > $since
  AND hash(line, seq) / 2 ** 64 * (SELECT sum(n) FROM wanted) < $most;
