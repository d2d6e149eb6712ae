-- Writes tasks, from an array for each column.
insert into tasks (run_id, name, facts, state, since, wake_at, route, rank, pool, awaits)
select unnest($runs::bigint[]), unnest($names::text[]), unnest($facts::jsonb[]), unnest($states::text[]),
    unnest($since::timestamptz[]), unnest($wake_at::timestamptz[]), unnest($routes::text[]), unnest($ranks::integer[]),
    unnest($pools::text[]), unnest($awaits::text[])
on conflict (run_id, name) do update
set facts = excluded.facts, state = excluded.state, since = excluded.since, wake_at = excluded.wake_at,
    route = excluded.route, rank = excluded.rank, pool = excluded.pool, awaits = excluded.awaits
