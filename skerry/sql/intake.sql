-- Storing a file. All but the last see it as `staged` and `kept` (staged.sql), and those after `open` as `incoming`.
-- A temporary table that is made anywhere else lasts for its own query only.

-- name: same_file
-- An earlier file with these values, unless this one now brings rows or labels that were left out. Rows with no ids
-- must be stored still; those with ids are asked in `changes_nothing`.
SELECT seq, file FROM files
WHERE digest = $digest AND quarantined <= $quarantined
  AND (labels > 0 OR $to_score OR NOT EXISTS (FROM kept WHERE labelled))
  AND ($has_ids OR NOT EXISTS (FROM records WHERE records.seq = files.seq AND replaced IS NOT NULL))
ORDER BY seq DESC LIMIT 1;

-- name: any_file
SELECT count(*) > 0 FROM files;

-- name: digest_is_known
SELECT count(*) > 0 FROM files WHERE digest = $digest;

-- name: open
-- `known` gives rows with no id the ids of stored ones, and `withdrawn` lists stored ones that go. `replace` fills both.
-- It also has the stored spelling of ids that come in another.
SET VARIABLE prefix = $prefix;
CREATE OR REPLACE TEMP TABLE known (line BIGINT, record_id VARCHAR);
CREATE OR REPLACE TEMP TABLE withdrawn (record_id VARCHAR);
CREATE OR REPLACE TEMP VIEW incoming AS
SELECT coalesce(known.record_id, kept.record_id, getvariable('prefix') || ordinal) AS record_id,
       kept.* EXCLUDE (record_id, ordinal)
FROM kept LEFT JOIN known USING (line);
CREATE OR REPLACE TEMP VIEW arriving_labels AS  -- UNPIVOT leaves out empty cells, so a blank never erases a label
SELECT record_id, name[2:]::SMALLINT AS target, value
FROM (UNPIVOT (SELECT COLUMNS('^(record_id|y\d+)$') FROM incoming WHERE labelled) ON COLUMNS('^y\d+$'));

-- name: match_numbers
-- 7, 7.0 and 7.000000000 are one id, which keeps the spelling that came first. Labels may have come before records.
CREATE OR REPLACE TEMP TABLE strangers AS SELECT line, record_id FROM kept ANTI JOIN records USING (record_id);
INSERT INTO known
WITH stored AS (
    SELECT record_id FROM (SELECT record_id FROM records UNION ALL SELECT record_id FROM current_labels)
    WHERE EXISTS (FROM strangers) AND (contains(record_id, '.0') OR record_id IN (
        SELECT without_zeros(record_id) FROM strangers WHERE contains(record_id, '.0')
    ))
)
SELECT min(line), record_id FROM (
    SELECT line, min(stored.record_id) AS record_id
    FROM strangers JOIN stored ON without_zeros(strangers.record_id) = without_zeros(stored.record_id) GROUP BY line
) ANTI JOIN kept USING (record_id) GROUP BY record_id;

-- name: match_segments
-- A segment is the same in any case.
INSERT INTO known
SELECT min(new.line), old.record_id
FROM (FROM incoming ANTI JOIN records USING (record_id)) AS new
JOIN (FROM records ANTI JOIN incoming USING (record_id)) AS old
    ON new.time = old.time AND new.entity IS NOT DISTINCT FROM old.entity AND lower(new.segment) = lower(old.segment)
WHERE replaced IS NULL GROUP BY old.record_id QUALIFY row_number() OVER (PARTITION BY min(new.line) ORDER BY old.record_id) = 1;

-- name: match_without_segment
-- Labels that give no segment, and how many of them could be of several records.
CREATE OR REPLACE TEMP TABLE candidates AS
SELECT kept.line, min(records.record_id) AS record_id, count(*) AS n
FROM kept JOIN records ON kept.time = records.time AND kept.entity IS NOT DISTINCT FROM records.entity
WHERE replaced IS NULL GROUP BY ALL;
INSERT INTO known SELECT line, record_id FROM candidates;
SELECT count(*) FROM candidates WHERE n > 1;

-- name: changes_nothing
SELECT NOT EXISTS (
    FROM incoming ANTI JOIN (FROM records WHERE replaced IS NULL) USING (record_id, fingerprint) WHERE $has_records
) AND NOT EXISTS (FROM arriving_labels ANTI JOIN current_labels USING (record_id, target, value));

-- name: overlaps
-- For each stored file whose records this one would replace: how many, and how many of those differ.
WITH relabelled AS (
    SELECT record_id, any_value(file) AS source
    FROM arriving_labels AS new JOIN current_labels AS old USING (record_id, target) JOIN files USING (seq)
    WHERE new.value <> old.value GROUP BY ALL
)
SELECT seq, file, bool_or(ingested_at = $now) AS in_this_run, list(DISTINCT source) AS labelled_by,
       count(*) AS shared, greatest(files.stored, (SELECT count(*) FROM kept)) AS larger,
       count(*) FILTER (old.fingerprint <> new.fingerprint) AS changed,
       count(source) AS relabelled,
       count(*) FILTER (lower(old.segment) <> lower(new.segment)) AS moved
FROM records AS old JOIN incoming AS new USING (record_id) JOIN files USING (seq) LEFT JOIN relabelled USING (record_id)
WHERE replaced IS NULL GROUP BY seq, file, files.stored ORDER BY seq;

-- name: has_another_constant
-- Whether a feature has one value in all of 20 or more stored records, and another in all of these.
WITH old AS (
    SELECT if(min(COLUMNS('^f\d+$')) = max(COLUMNS('^f\d+$')) AND count(*) >= 20, min(COLUMNS('^f\d+$'))::VARCHAR, NULL) AS '\0'
    FROM records WHERE replaced IS NULL
), new AS (
    SELECT if(min(COLUMNS('^f\d+$')) = max(COLUMNS('^f\d+$')), min(COLUMNS('^f\d+$'))::VARCHAR, NULL) AS '\0' FROM incoming
)
SELECT count(*) > 0 FROM (UNPIVOT old ON COLUMNS(*)) AS a JOIN (UNPIVOT new ON COLUMNS(*)) AS b USING (name)
WHERE lower(a.value) <> lower(b.value);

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
       COLUMNS(lambda name: NOT regexp_full_match(name, 'labelled|content|[iy]\d+|typed_.*'))
FROM incoming;

-- name: published_records
-- A row with no line withdraws its record.
SELECT COLUMNS('^(record_id|i\d+|time|entity|segment|line)$'), $file AS file, $seq::INTEGER AS seq
FROM (FROM incoming UNION ALL BY NAME FROM withdrawn);

-- name: add_labels
CREATE TEMP TABLE new_labels AS FROM arriving_labels;
INSERT INTO labels BY NAME
SELECT record_id, target, new.value, coalesce(old.first_seq, $seq) AS first_seq, $seq AS seq
FROM new_labels AS new LEFT JOIN current_labels AS old USING (record_id, target)
WHERE new.value IS DISTINCT FROM old.value;
UPDATE labels SET replaced = $seq FROM new_labels AS new
WHERE labels.record_id = new.record_id AND labels.target = new.target AND labels.value <> new.value AND replaced IS NULL;
SELECT count(*) FROM new_labels;

-- name: unmatched_labels
SELECT count(*) FROM incoming ANTI JOIN records USING (record_id) WHERE labelled;

-- name: respelled
-- Labelled rows with no record whose ids resemble that of a record that the file does not name, and one example.
-- Where the file has features, those must be the record's too.
WITH sample AS MATERIALIZED (
    SELECT record_id, if($has_records, fingerprint, 0) AS features
    FROM incoming ANTI JOIN records USING (record_id) WHERE labelled ORDER BY line DESC LIMIT $sampled
), given AS (
    SELECT *, unnest(likenesses(record_id, false)) AS likeness FROM sample
), stored AS (
    SELECT *, unnest(likenesses(record_id, true)) AS likeness FROM (
        SELECT record_id, if($has_records, fingerprint, 0) AS features FROM records ANTI JOIN incoming USING (record_id)
        WHERE replaced IS NULL AND features IN (SELECT features FROM sample) ORDER BY seq DESC, line DESC LIMIT $most
    )
)
SELECT count(DISTINCT given.record_id) / (SELECT count(*) FROM sample) AS share, min(given.record_id) AS given,
       arg_min(stored.record_id, given.record_id) AS stored
FROM given JOIN stored USING (likeness, features) HAVING count(*) > 0;

-- name: corrected_labels
SELECT count(*) FROM labels WHERE replaced = $seq;

-- name: count
SELECT count(*) FROM kept;

-- name: add_file
INSERT INTO files VALUES ($seq, $file, $digest, $now, $rows_read, $stored, $quarantined, $repeats, $labels);

-- name: troubles
-- Of the files that were stored between two times: their quarantined rows, and their labelled rows with no record.
WITH own AS (FROM files WHERE ingested_at > $since AND ingested_at <= $until)
SELECT (SELECT coalesce(sum(quarantined), 0) FROM own),
       (SELECT count(DISTINCT record_id) FROM (FROM current_labels SEMI JOIN own USING (seq)) ANTI JOIN records USING (record_id));
