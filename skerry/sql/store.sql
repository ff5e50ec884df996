-- name: last_step
SELECT coalesce(max(seq), 0) FROM steps;

-- name: add_step
INSERT INTO steps VALUES ($seq, $kind, $now);

-- name: state
SELECT coalesce(json_group_object(key, value), '{}') FROM state;

-- name: set_state
DELETE FROM state;
INSERT INTO state SELECT key, value FROM json_each($state::JSON);

-- name: tables
SELECT list(table_name) FROM duckdb_tables() WHERE NOT temporary;

-- name: migrations
SELECT list(name) FROM migrations;

-- name: set_migrations
DELETE FROM migrations;
INSERT INTO migrations SELECT unnest($names::VARCHAR[]);

-- name: models
SELECT * FROM models ORDER BY model_version;

-- name: crown
UPDATE models SET status = 'retired', pinned = false WHERE status = 'champion';
UPDATE models SET status = 'champion', pinned = $pinned WHERE model_version = $version;

-- name: batches
SELECT * FROM batches ORDER BY batch_id;

-- name: files
SELECT * EXCLUDE (digest) FROM files ORDER BY seq;

-- name: manifest
SELECT * FROM manifest ORDER BY table_name, last_seq, path;

-- name: add_to_manifest
INSERT INTO manifest VALUES ($table, $path, $seq, $seq);

-- name: files_of_steps
SELECT list(path ORDER BY path) FROM manifest
WHERE table_name = $table AND EXISTS (FROM unnest($steps::INTEGER[]) AS wanted(seq) WHERE seq BETWEEN first_seq AND last_seq);

-- name: files_of_table
SELECT path, last_seq FROM manifest WHERE table_name = $table;

-- name: rows_of_files
FROM read_parquet($files, hive_partitioning = false);

-- name: merge_in_manifest
DELETE FROM manifest WHERE path IN (SELECT unnest($parts::VARCHAR[]));
INSERT INTO manifest VALUES ($table, $path, $first, $last);

-- name: files_to_deliver
SELECT coalesce(list(path ORDER BY last_seq, path), []) FROM manifest
WHERE table_name = $table AND (
    (last_seq > $after AND first_seq <= $until)
    OR EXISTS (FROM unnest($steps::INTEGER[]) AS wanted(seq) WHERE seq BETWEEN first_seq AND last_seq)
);

-- name: rewritten
SELECT coalesce(list(DISTINCT of_seq), []) FROM rewrites WHERE table_name = $table AND seq > $since;

-- name: time_of_step
SELECT coalesce(strftime(min(made_at), '%Y-%m-%dT%H:%M:%S.%fZ'), '') FROM steps WHERE seq = $seq;

-- name: threads
SELECT current_setting('threads');
