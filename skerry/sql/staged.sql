-- A file that has been read and is not stored yet. These need no store.

-- name: attach
-- `staged` is the file's typed rows, and `kept` those that are neither quarantined nor exact repeats.
SET VARIABLE staged = $rows;
SET VARIABLE dropped = $dropped;
CREATE OR REPLACE TEMP VIEW staged AS FROM read_parquet(getvariable('staged'), hive_partitioning = false);
CREATE OR REPLACE TEMP VIEW kept AS
FROM staged ANTI JOIN read_parquet(getvariable('dropped'), hive_partitioning = false) USING (line);

-- name: kept
FROM kept;

-- name: in_time_order
SELECT * REPLACE (coalesce(record_id, $prefix || ordinal) AS record_id) FROM kept ORDER BY time, line;

-- name: shared_ids
-- Hashes first: grouping millions of them takes far less memory than grouping the ids.
WITH shared AS MATERIALIZED (
    SELECT hash(record_id) AS hashed FROM staged WHERE record_id IS NOT NULL GROUP BY ALL HAVING count(*) > 1
)
SELECT line, $name AS column_name, record_id AS value, min(content) OVER id <> max(content) OVER id AS conflict,
       format('shares its id with line {}, and they disagree', if(line > min(line) OVER id, min(line) OVER id, max(line) OVER id)) AS reason
FROM kept
WHERE hash(record_id) IN (FROM shared)
WINDOW id AS (PARTITION BY record_id)
QUALIFY conflict OR line > min(line) OVER id
ORDER BY line;
