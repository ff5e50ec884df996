-- Forgetting records, and keeping them out. The macros are in definitions.sql.

-- name: any
SELECT count(*) > 0 FROM tombstones;

-- name: lines
-- Of a staged file. Where rows have no ids, they are known by their cells.
SELECT line, record_id, has_tombstone('entity', entity_key(entity)) AS by_entity FROM read_parquet($files, hive_partitioning = false)
WHERE is_forgotten(record_id, entity, time, $before)
   OR (record_id IS NULL AND (has_tombstone('cells', content) OR has_tombstone('cells', fingerprint)));

-- name: left_out
SELECT line, by_entity AND record_id IS NOT NULL AND NOT has_tombstone('id', id_key(record_id)) AS is_new FROM left_out;

-- name: keep_out
-- A forgotten entity's new record has an id, under which its labels come, or have come already.
-- An old time bars no id, as it may be a slip that is yet to be corrected.
CREATE TEMP TABLE strangers AS
SELECT DISTINCT record_id FROM left_out ANTI JOIN records USING (record_id)
WHERE by_entity AND NOT has_tombstone('id', id_key(record_id));
INSERT INTO tombstones SELECT tombstone('id', id_key(record_id)) FROM strangers WHERE record_id IS NOT NULL;
DELETE FROM labels WHERE record_id IN (FROM strangers);

-- name: mentioning_lines
SELECT line FROM read_parquet($unreadable, hive_partitioning = false) WHERE column_name IS NULL AND mentions_forgotten(value);

-- name: count_before
SELECT count(*) FILTER (happened < $before), count(*) FROM whose_and_when;

-- name: count_values_before
SELECT count(*) FILTER (position < $position), count(*) FROM observations WHERE version = 0;

-- name: unknown
-- What was asked for, and is nowhere.
WITH held AS MATERIALIZED (
    SELECT record_id, entity FROM records
    UNION ALL SELECT record_id, NULL FROM labels
    UNION ALL SELECT NULL, name FROM series
    UNION ALL SELECT coalesce(record_id, value), entity FROM read_parquet($quarantine, hive_partitioning = false)
)
SELECT 'id' AS kind, given FROM unnest($ids::VARCHAR[]) AS asked(given)
WHERE NOT has_tombstone('id', id_key(given)) AND id_key(given) NOT IN (SELECT id_key(record_id) FROM held WHERE record_id IS NOT NULL)
UNION ALL
SELECT 'entity', given FROM unnest($entities::VARCHAR[]) AS asked(given)
WHERE NOT has_tombstone('entity', entity_key(given))
  AND entity_key(given) NOT IN (SELECT entity_key(entity) FROM held WHERE entity IS NOT NULL);

-- name: choose
-- `forgotten` is all that goes. Labels that have no record may have their entity in their id, after the time.
INSERT INTO tombstones SELECT tombstone('id', id_key(unnest($ids::VARCHAR[])));
INSERT INTO tombstones SELECT tombstone('entity', entity_key(unnest($entities::VARCHAR[])));
CREATE OR REPLACE TEMP TABLE forgotten AS
SELECT record_id FROM whose_and_when WHERE is_forgotten(record_id, entity, happened, $before)
UNION
SELECT record_id FROM (FROM labels ANTI JOIN records USING (record_id)) JOIN steps USING (seq)
WHERE is_forgotten(record_id, if($by_time, nullif(split_part(record_id, '|', 2), ''), NULL), made_at, $before);
INSERT INTO tombstones SELECT tombstone('id', id_key(record_id)) FROM forgotten WHERE NOT $of_series;
INSERT INTO tombstones
SELECT DISTINCT tombstone('cells', coalesce(content, fingerprint)) FROM records SEMI JOIN forgotten USING (record_id) WHERE $by_row;
-- With the step at which a model could first have learned from them.
SELECT (SELECT count(*) FROM forgotten), count(*) FILTER (replaced IS NULL), min(first_seq)
FROM labels SEMI JOIN forgotten USING (record_id);

-- name: delete_records
-- One that has passed to another entity stays, and its earlier versions lose the name.
DELETE FROM records WHERE record_id IN (FROM forgotten);
UPDATE records SET entity = NULL WHERE replaced IS NOT NULL AND has_tombstone('entity', entity_key(entity));
DELETE FROM labels WHERE record_id IN (FROM forgotten);
DELETE FROM issued WHERE record_id IN (FROM forgotten);
DELETE FROM outcomes WHERE record_id IN (FROM forgotten);
DELETE FROM total_outcomes WHERE record_id IN (FROM forgotten);
DELETE FROM copies WHERE record_id IN (FROM forgotten);
DELETE FROM fixed_places WHERE record_id IN (FROM forgotten);

-- name: delete_values
-- A series keeps its number, and loses its name. It gives how many values went.
CREATE OR REPLACE TEMP TABLE gone AS SELECT series FROM series WHERE has_tombstone('entity', entity_key(name));
CREATE OR REPLACE TEMP TABLE counted AS
SELECT count(*) FROM observations WHERE version = 0 AND (series IN (FROM gone) OR position < $position);
DELETE FROM observations WHERE series IN (FROM gone) OR position < $position;
UPDATE series SET key = uuid(), name = NULL WHERE series IN (FROM gone);
UPDATE series SET first = NULL, last = NULL;
UPDATE series SET first = own.first, last = own.last
FROM (SELECT series, min(position) AS first, max(position) AS last FROM observations WHERE col < $targets GROUP BY ALL) AS own
WHERE series.series = own.series;
FROM counted;

-- name: rows_of_answers
-- A published file's rows, each with whether it goes.
SELECT *, record_id IN (FROM forgotten) AS goes FROM read_parquet($files, hive_partitioning = false, filename = true);

-- name: rows_of_records
SELECT *, record_id IN (FROM forgotten) OR has_tombstone('entity', entity_key(entity)) AS goes
FROM read_parquet($files, hive_partitioning = false, filename = true);

-- name: rows_of_quarantine
-- A line that could not be split into cells has no id, and nor have the rows from format 1.
SELECT *, is_forgotten(record_id, entity, coalesce(time, ingested_at), $before)
          OR (record_id IS NULL AND mentions_forgotten(value)) AS goes
FROM read_parquet($files, hive_partitioning = false, filename = true);

-- name: note_rewrite
INSERT INTO rewrites SELECT $table, unnest($steps::INTEGER[]), $seq;

-- name: name_of_store
SELECT current_database();
