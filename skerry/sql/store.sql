-- name: last_step
SELECT coalesce(max(seq), 0) FROM steps;

-- name: add_step
INSERT INTO steps VALUES ($seq, $kind, $now);

-- name: state
SELECT value FROM state WHERE key = $key;

-- name: set_state
DELETE FROM state WHERE key = $key;
INSERT INTO state VALUES ($key, $value);

-- name: models
SELECT * FROM models ORDER BY model_version;

-- name: crown
UPDATE models SET status = 'retired', pinned = false WHERE status = 'champion';
UPDATE models SET status = 'champion', pinned = $pinned WHERE model_version = $version;

-- name: batches
SELECT * FROM batches ORDER BY batch_id;

-- name: files
SELECT * EXCLUDE (digest) FROM files ORDER BY seq;
