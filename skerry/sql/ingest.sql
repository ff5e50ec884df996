-- `staged` is a file's typed rows, and `dropped` the lines of those that are quarantined or exact repeats.

-- name: attach
SET VARIABLE staged = $rows;
SET VARIABLE dropped = $dropped;
CREATE TEMP VIEW staged AS FROM read_parquet(getvariable('staged'), hive_partitioning = false);
CREATE TEMP VIEW dropped AS SELECT line FROM read_parquet(getvariable('dropped'), hive_partitioning = false);

-- name: history
SELECT * REPLACE (coalesce(record_id, $prefix || ordinal) AS record_id) FROM staged ANTI JOIN dropped USING (line)
ORDER BY time, line;

-- name: shared_ids
-- Hashes first: grouping millions of them takes far less memory than grouping the ids.
CREATE TEMP TABLE shared AS
SELECT hash(record_id) AS hashed FROM staged WHERE record_id IS NOT NULL GROUP BY ALL HAVING count(*) > 1;
SELECT line, $name AS column_name, record_id AS value, min(content) OVER id <> max(content) OVER id AS conflict,
       format('shares its id with line {}, and they disagree', if(line > min(line) OVER id, min(line) OVER id, max(line) OVER id)) AS reason
FROM staged ANTI JOIN dropped USING (line)
WHERE hash(record_id) IN (FROM shared)
WINDOW id AS (PARTITION BY record_id)
QUALIFY conflict OR line > min(line) OVER id
ORDER BY line;

-- name: same_file
-- An earlier file with these values makes this one idle, unless this one now brings rows or labels that were left
-- out, or it is another file that undoes later changes.
SELECT seq, file FROM files
WHERE digest = $digest AND quarantined <= $quarantined
  AND (labels > 0 OR $to_score OR NOT EXISTS (FROM staged ANTI JOIN dropped USING (line) WHERE labelled))
  AND (file = $file OR NOT (
      EXISTS (FROM records WHERE records.seq = files.seq AND replaced IS NOT NULL)
      OR EXISTS (FROM labels SEMI JOIN staged USING (record_id) WHERE labels.seq > files.seq)
  ))
ORDER BY seq DESC LIMIT 1;

-- name: digest_is_known
SELECT count(*) > 0 FROM files WHERE digest = $digest;

-- name: incoming
SET VARIABLE prefix = $prefix;
CREATE TEMP TABLE known (line BIGINT, record_id VARCHAR);
CREATE TEMP TABLE withdrawn (record_id VARCHAR);
CREATE TEMP VIEW incoming AS
SELECT coalesce(known.record_id, staged.record_id, getvariable('prefix') || ordinal) AS record_id,
       staged.* EXCLUDE (record_id, ordinal)
FROM staged ANTI JOIN dropped USING (line) LEFT JOIN known USING (line);

-- name: repeated
-- Stored files that share most of their labelled rows, or of this file's, with this file; and how many rows that is.
-- Where features tell rows apart, a row whose labels have changed is still the same row.
SET VARIABLE by_features = (SELECT count(DISTINCT fingerprint) >= 0.7 * count(*) AND count(*) >= 5 FROM incoming WHERE labelled);
CREATE TEMP TABLE copies AS
SELECT if(getvariable('by_features'), fingerprint, content) AS alike, count(*) AS n FROM incoming WHERE labelled GROUP BY ALL;
CREATE TEMP VIEW stored AS
SELECT seq, if(getvariable('by_features'), fingerprint, content) AS alike, count(*) AS copies FROM records
WHERE replaced IS NULL AND content IS NOT NULL AND EXISTS (FROM copies) GROUP BY ALL;
CREATE TEMP TABLE echoed AS
SELECT seq, sum(least(copies, coalesce(n, 0))) AS shared, sum(copies) AS own FROM stored LEFT JOIN copies USING (alike)
GROUP BY seq
HAVING shared > 0.5 * least(own, (SELECT sum(n) FROM copies))
   -- Features that each come back many times are a design that is run again, not an export that has grown.
   AND (count(*) >= 0.7 * own OR NOT getvariable('by_features') OR shared > 0.5 * own);
SELECT coalesce(sum(shared), 0), list(file ORDER BY seq), EXISTS (FROM stored) FROM echoed JOIN files USING (seq);

-- name: replace
-- Rows seen before keep their ids, and so their side of the split. Of a file that is mostly repeated, the rest go.
INSERT INTO known
SELECT new.line, old.record_id
FROM (SELECT line, fingerprint, row_number() OVER (PARTITION BY fingerprint ORDER BY NOT labelled, line) AS nth FROM incoming) AS new
JOIN (
    SELECT record_id, fingerprint, row_number() OVER (PARTITION BY fingerprint ORDER BY content IS NULL, seq, line) AS nth
    FROM records SEMI JOIN echoed USING (seq) WHERE replaced IS NULL
) AS old USING (fingerprint, nth);
INSERT INTO withdrawn SELECT record_id FROM records ANTI JOIN known USING (record_id)
WHERE replaced IS NULL AND seq IN (SELECT seq FROM echoed WHERE shared > 0.5 * own);
UPDATE records SET replaced = $seq WHERE replaced IS NULL AND record_id IN (FROM withdrawn);

-- name: retire_records
-- And how many rows change a record's features, and how many records were withdrawn.
CREATE TEMP TABLE earlier AS
SELECT record_id, records.fingerprint <> incoming.fingerprint AS changed FROM records JOIN incoming USING (record_id)
WHERE replaced IS NULL;
UPDATE records SET replaced = $seq WHERE replaced IS NULL AND record_id IN (SELECT record_id FROM earlier);
SELECT count(*) FILTER (changed), (SELECT count(*) FROM withdrawn) FROM earlier;

-- name: add_records
INSERT INTO records BY NAME
SELECT $seq AS seq, CASE WHEN labelled AND $anonymous THEN content END AS content,
       COLUMNS('^(record_id|line|fingerprint|time|entity|segment|f\d+)$')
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
UPDATE labels SET value = new.value, seq = $seq FROM new_labels AS new
WHERE labels.record_id = new.record_id AND labels.target = new.target AND labels.value <> new.value;
INSERT INTO labels SELECT *, $seq, $seq FROM new_labels ANTI JOIN labels USING (record_id, target);
SELECT count(*) FROM new_labels;

-- name: unmatched_labels
SELECT count(*) FROM incoming ANTI JOIN records USING (record_id) WHERE labelled;

-- name: count
SELECT count(*) FROM staged ANTI JOIN dropped USING (line);

-- name: add_file
INSERT INTO files VALUES ($seq, $file, $digest, $now, $rows_read, $stored, $quarantined, $repeats, $labels);
