-- Labelled records. A query that chooses some gives record_id, seq, cluster, and their order n from 0.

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
SELECT count(*) FROM placed($step, $salt, $period) WHERE place >= $low AND place < $high;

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
WITH own AS MATERIALIZED (FROM placed($step, $salt, $period) WHERE place >= $low AND place < $high)
SELECT record_id, seq, cluster, row_number() OVER (ORDER BY place, record_id) - 1 AS n
FROM own WHERE sampled(record_id, (SELECT count(*) FROM own), $most);

-- name: choose_recent
-- Rows labelled since a step, topped up to $least with the latest before it.
SELECT record_id, seq, cluster, row_number() OVER (ORDER BY labelled_seq DESC, time DESC, record_id) - 1 AS n
FROM placed($step, $salt, $period) WHERE place >= $low AND place < $high
QUALIFY n < $most AND (labelled_seq > $since OR n < $least);

-- name: choose_first_judged
-- Whichever model answered them, as long as the champion, made at step $made, has seen none of their labels.
SELECT record_id, max(seq) AS seq, record_id AS cluster, row_number() OVER (ORDER BY md5(record_id)) - 1 AS n
FROM first_judged($step) ANTI JOIN (FROM labels WHERE first_seq <= $made) USING (record_id)
GROUP BY record_id QUALIFY n < $most;

-- name: features_of_chosen
SELECT n, cluster, segment, unnest(features) FROM chosen JOIN featured USING (record_id, seq);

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
