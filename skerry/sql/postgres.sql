-- PostgreSQL's SQL. A name in braces is filled in by remote/postgres.py. A source's columns go by c0, c1, and so on.

-- name: snapshot
-- All that one night reads is of one moment, and a user's query can change nothing.
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;

-- name: set
SELECT set_config($1, $2, true);

-- name: tables
SELECT nspname::text, relname::text, pg_table_is_visible(pg_class.oid)
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)' ORDER BY 1, 2;

-- name: primary_key
SELECT attname::text FROM pg_index, unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY AS part(number, place), pg_attribute
WHERE indrelid = $1::text::regclass AND indisprimary AND attrelid = indrelid AND attnum = number ORDER BY place;

-- name: no_rows
SELECT * FROM {source} LIMIT 0;

-- name: types
SELECT ARRAY[{types}] FROM (SELECT) AS one LEFT JOIN (SELECT * FROM {source} LIMIT 0) AS none ON true;

-- name: highest
-- JSON spells a time in the one way that every setting reads.
SELECT to_json({changed}) #>> ARRAY[]::text[] FROM {source} WHERE {changed} IS NOT NULL ORDER BY {changed} DESC LIMIT 1;

-- name: rows
SELECT {columns} FROM {source} WHERE {condition};

-- name: own_schema
-- The lock waits for the transaction of a run that was killed. A lock that another holds must not hold the night up.
SELECT set_config('search_path', quote_ident($1), true), set_config('lock_timeout', '60s', true),
       pg_advisory_xact_lock(hashtext('skerry ' || $1))::text;

-- name: has_schema
SELECT count(*) > 0 FROM pg_namespace WHERE nspname = $1::text::name;

-- name: create_schema
CREATE SCHEMA {schema};

-- name: relations
SELECT relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = $1::text::name;

-- name: mark
SELECT workspace, step, made FROM delivered;

-- name: delete_all
DELETE FROM {table};

-- name: delete_steps
DELETE FROM {table} WHERE {column} = ANY ($1::bigint[]);

-- name: index
-- A hash takes ids of any length.
CREATE INDEX ON {table} USING hash (record_id);

-- name: analyze
ANALYZE {table};

-- name: view_answers
CREATE VIEW {view} AS SELECT * FROM all_{view} AS answer
WHERE NOT EXISTS (SELECT FROM superseded WHERE record_id = answer.record_id AND batch_id = answer.batch_id);

-- name: view_outcomes
CREATE VIEW {view} AS SELECT {columns} FROM all_{view} AS own
WHERE NOT EXISTS (SELECT FROM all_{view} WHERE record_id = own.record_id AND target = own.target AND seq > own.seq);

-- name: view_records
CREATE VIEW records AS SELECT {columns} FROM all_records AS own
WHERE line IS NOT NULL AND NOT EXISTS (SELECT FROM all_records WHERE record_id = own.record_id AND seq > own.seq);

-- name: view_horizons
CREATE VIEW horizons AS SELECT DISTINCT {columns} FROM all_horizons;

-- name: view_likeliest
CREATE VIEW likeliest AS SELECT DISTINCT ON (record_id, target, level) * FROM intervals
ORDER BY record_id, target, level, probability DESC, piece;

-- name: view_forecast_pieces
CREATE VIEW {view} AS
SELECT entity AS series, origin, {columns}, level, piece, lower, upper, probability,
       median, unusual, unusual_column, record_id, intervals.model_version, batch_id, intervals.scored_at
FROM intervals JOIN predictions USING (record_id, target, level, batch_id) JOIN records USING (record_id)
JOIN horizons ON origin = records.time AND horizons.target = intervals.target
WHERE statistic {condition};
