-- Storing a file. All but the last see it as `staged` and `kept` (staged.sql), and those after `open` as `incoming`.
-- A temporary table that is made anywhere else lasts for its own query only.

-- name: same_file
-- An earlier file with these values makes this one idle, unless this one now brings rows or labels that were left
-- out, or it is another file that undoes later changes.
SELECT seq, file FROM files
WHERE digest = $digest AND quarantined <= $quarantined
  AND (labels > 0 OR $to_score OR NOT EXISTS (FROM kept WHERE labelled))
  AND (file = $file OR NOT (
      EXISTS (FROM records WHERE records.seq = files.seq AND replaced IS NOT NULL)
      OR EXISTS (FROM labels SEMI JOIN staged USING (record_id) WHERE labels.seq > files.seq)
  ))
ORDER BY seq DESC LIMIT 1;

-- name: any_file
SELECT count(*) > 0 FROM files;

-- name: digest_is_known
SELECT count(*) > 0 FROM files WHERE digest = $digest;

-- name: open
-- `known` gives rows with no id the ids of stored ones, and `withdrawn` lists stored ones that go. `replace` fills both.
SET VARIABLE prefix = $prefix;
CREATE TEMP TABLE known (line BIGINT, record_id VARCHAR);
CREATE TEMP TABLE withdrawn (record_id VARCHAR);
CREATE TEMP VIEW incoming AS
SELECT coalesce(known.record_id, kept.record_id, getvariable('prefix') || ordinal) AS record_id,
       kept.* EXCLUDE (record_id, ordinal)
FROM kept LEFT JOIN known USING (line);

-- name: features_tell_apart
-- Whether a row is known by its features, even when its labels have changed. A few rows prove nothing.
SELECT count(DISTINCT fingerprint) >= 0.7 * count(*) AND count(*) >= 5 FROM incoming WHERE labelled;

-- name: echoes
-- Stored files that share most of their labelled rows, or of this file's, with this file.
WITH arriving AS MATERIALIZED (
    SELECT if($by_features, fingerprint, content) AS alike, count(*) AS n FROM incoming WHERE labelled GROUP BY ALL
), stored AS (
    SELECT seq, if($by_features, fingerprint, content) AS alike, count(*) AS copies FROM records
    WHERE replaced IS NULL AND content IS NOT NULL AND EXISTS (FROM arriving) GROUP BY ALL
), echoed AS (
    SELECT seq, sum(least(copies, coalesce(n, 0))) AS shared, sum(copies) AS own
    FROM stored LEFT JOIN arriving USING (alike)
    GROUP BY seq
    HAVING shared > 0.5 * least(own, (SELECT sum(n) FROM arriving))
       -- Features that each come back many times are a design that is run again, not an export that has grown.
       AND (count(*) >= 0.7 * own OR NOT $by_features OR shared > 0.5 * own)
)
SELECT seq, file, shared, shared > 0.5 * own AS mostly FROM echoed JOIN files USING (seq) ORDER BY seq;

-- name: could_echo
SELECT EXISTS (FROM incoming WHERE labelled) AND EXISTS (FROM records WHERE replaced IS NULL AND content IS NOT NULL);

-- name: replace
-- Rows seen before keep their ids, and so their side of the split. Of a file that is mostly repeated, the rest go.
INSERT INTO known
SELECT new.line, old.record_id
FROM (SELECT line, fingerprint, row_number() OVER (PARTITION BY fingerprint ORDER BY NOT labelled, line) AS nth FROM incoming) AS new
JOIN (
    SELECT record_id, fingerprint, row_number() OVER (PARTITION BY fingerprint ORDER BY content IS NULL, seq, line) AS nth
    FROM records WHERE replaced IS NULL AND list_contains($echoed::INTEGER[], seq)
) AS old USING (fingerprint, nth);
INSERT INTO withdrawn SELECT record_id FROM records ANTI JOIN known USING (record_id)
WHERE replaced IS NULL AND list_contains($mostly_echoed::INTEGER[], seq);
UPDATE records SET replaced = $seq WHERE replaced IS NULL AND record_id IN (FROM withdrawn);
SELECT count(*) FROM withdrawn;

-- name: retire_records
-- And how many rows change a record's features.
CREATE TEMP TABLE earlier AS
SELECT record_id, records.fingerprint <> incoming.fingerprint AS changed FROM records JOIN incoming USING (record_id)
WHERE replaced IS NULL;
UPDATE records SET replaced = $seq WHERE replaced IS NULL AND record_id IN (SELECT record_id FROM earlier);
SELECT count(*) FILTER (changed) FROM earlier;

-- name: add_records
-- All of each row but its labels and the parts of its id.
INSERT INTO records BY NAME
SELECT $seq AS seq, CASE WHEN labelled AND $anonymous THEN content END AS content,
       COLUMNS(lambda name: NOT regexp_full_match(name, 'labelled|content|[iy]\d+'))
FROM incoming;

-- name: published_records
-- A row with no line withdraws its record.
SELECT COLUMNS('^(record_id|i\d+|time|entity|segment|line)$'), $file AS file, $seq::INTEGER AS seq
FROM (FROM incoming UNION ALL BY NAME FROM withdrawn);

-- name: add_labels
-- UNPIVOT leaves out empty cells, so a blank never erases a label.
CREATE TEMP TABLE new_labels AS
SELECT record_id, name[2:]::SMALLINT AS target, value
FROM (UNPIVOT (SELECT COLUMNS('^(record_id|y\d+)$') FROM incoming WHERE labelled) ON COLUMNS('^y\d+$'));
INSERT INTO labels BY NAME
SELECT record_id, target, new.value, coalesce(old.first_seq, $seq) AS first_seq, $seq AS seq
FROM new_labels AS new LEFT JOIN current_labels AS old USING (record_id, target)
WHERE new.value IS DISTINCT FROM old.value;
UPDATE labels SET replaced = $seq FROM new_labels AS new
WHERE labels.record_id = new.record_id AND labels.target = new.target AND labels.value <> new.value AND replaced IS NULL;
SELECT count(*) FROM new_labels;

-- name: unmatched_labels
SELECT count(*) FROM incoming ANTI JOIN records USING (record_id) WHERE labelled;

-- name: count
SELECT count(*) FROM kept;

-- name: add_file
INSERT INTO files VALUES ($seq, $file, $digest, $now, $rows_read, $stored, $quarantined, $repeats, $labels);

-- name: troubles
-- Of the files that were stored between two times: their quarantined rows, and their labelled rows with no record.
WITH own AS (FROM files WHERE ingested_at > $since AND ingested_at <= $until)
SELECT (SELECT coalesce(sum(quarantined), 0) FROM own),
       (SELECT count(DISTINCT record_id) FROM (FROM current_labels SEMI JOIN own USING (seq)) ANTI JOIN records USING (record_id));
