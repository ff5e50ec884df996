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
SELECT seq, file FROM files WHERE digest = $digest;

-- name: incoming
SET VARIABLE prefix = $prefix;
CREATE TEMP TABLE known (line BIGINT, record_id VARCHAR);
CREATE TEMP VIEW incoming AS
SELECT coalesce(known.record_id, staged.record_id, getvariable('prefix') || ordinal) AS record_id,
       staged.* EXCLUDE (record_id, ordinal)
FROM staged ANTI JOIN dropped USING (line) LEFT JOIN known USING (line);

-- name: repeated
-- Stored files that share most of their labelled rows, or of this file's, with this file; and how many rows that is.
CREATE TEMP TABLE copies AS SELECT content, count(*) AS n FROM incoming WHERE labelled GROUP BY ALL;
CREATE TEMP TABLE echoes AS
SELECT seq, content, least(count(*), any_value(n)) AS n FROM records JOIN copies USING (content)
WHERE replaced IS NULL GROUP BY ALL;
CREATE TEMP TABLE echoed AS
SELECT seq FROM (SELECT seq, sum(n) AS n FROM echoes GROUP BY ALL)
JOIN (SELECT seq, count(content) AS own FROM records WHERE seq IN (SELECT seq FROM echoes) GROUP BY ALL) USING (seq)
WHERE n > 0.5 * least(own, (SELECT sum(n) FROM copies));
SELECT coalesce(sum(n), 0), (SELECT list(file ORDER BY seq) FROM files SEMI JOIN echoed USING (seq))
FROM echoes SEMI JOIN echoed USING (seq);

-- name: replace
-- Rows seen before keep their ids, and so their side of the split. The other rows of the replaced files go.
INSERT INTO known
SELECT new.line, old.record_id
FROM (SELECT line, fingerprint, row_number() OVER (PARTITION BY fingerprint ORDER BY NOT labelled, line) AS nth FROM incoming) AS new
JOIN (
    SELECT record_id, fingerprint, row_number() OVER (PARTITION BY fingerprint ORDER BY content IS NULL, seq, line) AS nth
    FROM records SEMI JOIN echoed USING (seq) WHERE replaced IS NULL
) AS old USING (fingerprint, nth);
UPDATE records SET replaced = $seq WHERE replaced IS NULL AND seq IN (FROM echoed);

-- name: retire_records
UPDATE records SET replaced = $seq WHERE replaced IS NULL AND record_id IN (SELECT record_id FROM incoming);

-- name: add_records
INSERT INTO records BY NAME
SELECT $seq AS seq, CASE WHEN labelled AND $anonymous THEN content END AS content,
       COLUMNS('^(record_id|line|fingerprint|time|entity|segment|f\d+)$')
FROM incoming;

-- name: published_records
SELECT COLUMNS('^(record_id|i\d+|time|entity|segment)$'), $file AS file, line, $seq::INTEGER AS seq FROM incoming;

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
