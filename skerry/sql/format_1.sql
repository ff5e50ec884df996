-- Format 1 had no manifest: a file's name was its step and its part.

-- name: files_by_name
SET VARIABLE skerry_workspace = $root;
CREATE OR REPLACE TEMP VIEW files_by_name AS
SELECT table_name, table_name || '/' || name AS path, name[:7]::INTEGER AS first_seq, first_seq AS last_seq
FROM (
    SELECT parse_path(file)[-2] AS table_name, parse_filename(file) AS name
    FROM glob(getvariable('skerry_workspace') || '/tables/*/*.parquet')
)
WHERE regexp_full_match(name, '\d{7}-\d{4}\.parquet');

-- name: manifest
CREATE OR REPLACE TEMP VIEW manifest AS FROM files_by_name;

-- name: any_after_step_0
SELECT count(*) > 0 FROM files_by_name WHERE last_seq > 0;

-- name: verdicts
-- Nor had it this table.
CREATE OR REPLACE TEMP VIEW verdicts AS
SELECT NULL::TIMESTAMPTZ AS decided_at, '' AS run, '' AS verdict, [''] AS reasons, [''] AS advice, 0 AS model_version,
       NULL::DOUBLE AS level, 0::BIGINT AS newest_n, level AS newest_picp, newest_n AS n,
       level AS picp, level AS picp_low, level AS picp_high, 0 AS seq
LIMIT 0;
