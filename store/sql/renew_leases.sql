-- The lease clock gains at most $step_ms at a time, so an outage of the masters or of the database uses up no lease.
with clock as (
    update lease_clock
    set elapsed_ms = elapsed_ms
            + least(greatest(1000 * extract(epoch from clock_timestamp() - ticked_at), 0), $step_ms),
        since = case when clock_timestamp() - ticked_at > $SHORTEST_OUTAGE then clock_timestamp() else since end,
        ticked_at = clock_timestamp()
    returning elapsed_ms
)
update workers
set heard_ms = (select elapsed_ms from clock), heard_at = now(), seen_alive = false, beats = beats + 1
-- A row with fewer beats than its worker has seen proves that commits were lost, so it must stay as it is.
where stream = any($streams) and beats >= ($beats::bigint[])[array_position($streams, stream)]
    and token_id not in (select id from tokens where revoked_at is not null or expires_at <= now())
returning json_build_array(stream, beats)
