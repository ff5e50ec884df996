-- Labelled records. A query that chooses some gives record_id, seq, cluster, turn, and their order n from 0.

-- name: periods
SELECT count(DISTINCT floor(epoch(time) / 86400)), count(DISTINCT floor(epoch(time) / 3600)),
       count(DISTINCT floor(epoch(time) / 60)), count(DISTINCT floor(epoch(time) / 1e-3))
FROM records SEMI JOIN current_labels USING (record_id) WHERE replaced IS NULL;

-- name: place_of_nth
-- How far down from $high a role must reach to hold $nth fully labelled rows or entities; null if there are fewer.
SELECT CASE WHEN count(*) = $nth THEN min(place) END FROM (
    SELECT any_value(place) AS place FROM placed($step, $salt, $period) WHERE place < $high AND label_count = $targets
    GROUP BY CASE WHEN $entities THEN cluster ELSE record_id END ORDER BY place DESC LIMIT $nth
);

-- name: count
SELECT count(*) FROM placed($step, $salt, $period) WHERE place >= $low AND place < $high AND turn >= $since
    AND NOT list_contains($unripe::DOUBLE[], turn);

-- name: clusters
SELECT place, count(*) AS records,
       least(count(*) FILTER (label_count = $targets), if($entities, 1, count(*))) AS complete
FROM placed($step, $salt, $period) GROUP BY place ORDER BY place DESC;

-- name: keep_sides
-- For records that a model may have seen: training rows stay where they are, and the others are spread over
-- calibration and test by their new periods.
CREATE TEMP TABLE sides AS
SELECT record_id, if(place < $low, place, $low + (1 - $low) * place_of($salt, cluster_of(record_id, NULL, time, $shorter))) AS place
FROM placed_with_copies($step, $salt, $period) WHERE first_seq < (SELECT max(seq) FROM models);
DELETE FROM fixed_places WHERE record_id IN (SELECT record_id FROM sides);
INSERT INTO fixed_places FROM sides;
DROP TABLE sides;

-- name: choose_role
WITH own AS MATERIALIZED (FROM placed($step, $salt, $period) WHERE place >= $low AND place < $high AND turn >= $since
    AND NOT list_contains($unripe::DOUBLE[], turn))
SELECT record_id, seq, cluster, turn, row_number() OVER (ORDER BY place, record_id) - 1 AS n
FROM own WHERE sampled(record_id, (SELECT count(*) FROM own), $most);

-- name: choose_unseen
-- The newest rows that a model made at step $made has not trained on, oldest first. Each segment has its share of
-- $most, and no night takes more than a quarter of that. A record that was answered has the features that it then had.
WITH own AS MATERIALIZED (
    SELECT *, coalesce(lower(segment), '') AS part FROM placed($step, $salt, $period)
    WHERE turn >= $since AND (first_seq > $made OR (place >= $low AND place < $high))
      AND NOT list_contains($unripe::DOUBLE[], turn)
), share AS (
    SELECT greatest($fewest, $most / count(DISTINCT part)) AS room FROM own
), nights AS (
    SELECT part, turn, room, count(*) AS total, least(total, room / 4) AS taken FROM own, share GROUP BY part, turn, room
), wanted AS (
    FROM nights QUALIFY sum(taken) OVER (PARTITION BY part ORDER BY turn DESC) - taken < room
), picked AS MATERIALIZED (
    FROM own JOIN wanted USING (part, turn) WHERE sampled(record_id, total, room / 4)
), answered AS (
    SELECT record_id, max(record_seq) AS record_seq FROM outcomes SEMI JOIN picked USING (record_id) GROUP BY ALL
)
SELECT record_id, coalesce(record_seq, seq) AS seq, cluster, turn, row_number() OVER (ORDER BY turn, record_id) - 1 AS n
FROM picked LEFT JOIN answered USING (record_id);

-- name: time_of_turn
SELECT epoch(min(made_at)) FROM steps WHERE seq = (SELECT min(first_seq) FROM placed($step, $salt, $period) WHERE turn >= $turn);

-- name: arrivals
-- For each target and each of the last $nights nights of answered records: its labels, by how many nights late they came.
WITH answered AS MATERIALIZED (
    SELECT record_id, first_batch, night AS turn, nights
    FROM (SELECT record_id, min(batch_id) AS first_batch FROM issued GROUP BY ALL) JOIN nights_of_steps ON seq = first_batch
    WHERE nights > (SELECT max(nights) FROM nights_of_steps) - $nights
), came AS MATERIALIZED (
    SELECT target, turn, max(later.nights) AS came_on, later.nights - answered.nights AS delay,
           count(*) AS labels, avg(value) AS mean, var_pop(value) * count(*) AS squares
    FROM answered JOIN current_labels USING (record_id) JOIN nights_of_steps AS later ON later.seq = first_seq
    WHERE first_seq > first_batch GROUP BY target, turn, delay
), sizes AS (
    SELECT turn, count(*) AS records, any_value(nights) AS nights
    FROM answered ANTI JOIN current_labels ON current_labels.record_id = answered.record_id AND first_seq < first_batch
    GROUP BY turn
)
SELECT target, turn::DOUBLE AS turn, records, last - nights AS age, coalesce(delay, 0) AS delay, coalesce(labels, 0) AS labels, mean, squares
FROM sizes CROSS JOIN (SELECT target, max(came_on) AS last FROM came GROUP BY ALL) LEFT JOIN came USING (target, turn);

-- name: far_corrections
-- Labels that were corrected by more than half their set's width, or than their target's spread:
-- how many since step $since, and how many of those that stood at step $made.
WITH earlier AS MATERIALIZED (
    FROM labels WHERE replaced > least($since, $made)
), widths AS (
    SELECT record_id, list_position($targets::VARCHAR[], target) - 1 AS target, max(width) AS width
    FROM outcomes SEMI JOIN earlier USING (record_id) GROUP BY ALL
), spreads AS (
    SELECT target, (approx_quantile(value, 0.75) - approx_quantile(value, 0.25)) / 2 AS spread
    FROM current_labels WHERE target IN (SELECT target FROM earlier) GROUP BY ALL
)
SELECT count(*) FILTER (earlier.replaced > $since), count(*) FILTER (stood_at($made, earlier.seq, earlier.replaced))
FROM earlier JOIN current_labels AS present USING (record_id, target)
JOIN spreads USING (target) LEFT JOIN widths USING (record_id, target)
WHERE abs(earlier.value - present.value) > least(width / 2, spread);

-- name: features_of_chosen
SELECT n, cluster, turn, segment, weight, unnest(features)
FROM chosen JOIN featured USING (record_id, seq) LEFT JOIN weights USING (record_id);

-- name: labels_of_chosen
SELECT n, target, value FROM chosen JOIN (FROM labels WHERE stood_at($step, seq, replaced)) USING (record_id);

-- name: any_since
SELECT count(*) > 0 FROM labels WHERE seq > $since;

-- name: any
SELECT count(*) > 0 FROM records SEMI JOIN labels USING (record_id) WHERE records.replaced IS NULL;

-- name: beyond
-- For each target, how many of the labels since a step are outside its bounds.
SELECT target, count(*) FROM current_labels
WHERE seq > $since AND value NOT BETWEEN ($lower::DOUBLE[])[target + 1] AND ($upper::DOUBLE[])[target + 1] GROUP BY ALL;
