insert into workers (id, name, incarnation, stream, leaving, disk_full, offer, version, ssh, lease_ms, token_id, heard_ms, drained)
select $registration ->> 'worker', name, incarnation, stream, leaving, disk_full, offer, version, ssh, lease_ms,
    (select id from tokens where hash = $token_hash), (select elapsed_ms from lease_clock),
    -- A drain is for the name, so it also holds for a new data directory.
    coalesce((select drained from workers earlier where earlier.name = registering.name order by registered_at desc limit 1), false)
from jsonb_populate_record(null::workers, $registration) registering
on conflict (id) do update
set name = excluded.name, incarnation = excluded.incarnation, stream = excluded.stream,
    leaving = excluded.leaving, disk_full = excluded.disk_full, drained = workers.drained or excluded.drained, is_removed = false,
    offer = excluded.offer, version = excluded.version, ssh = excluded.ssh,
    lease_ms = excluded.lease_ms, token_id = excluded.token_id, heard_ms = excluded.heard_ms,
    verified_host = case when workers.ssh = excluded.ssh then workers.verified_host end,
    fence_pauses_until = null, departure = null, seen_alive = false, heard_at = now(), registered_at = now()
