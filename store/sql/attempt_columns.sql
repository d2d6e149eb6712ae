-- Attempts, from an array for each column.
unnest($rows.runs::bigint[]) as run_id, unnest($rows.keys::text[]) as key, unnest($rows.facts::jsonb[]) as facts,
unnest($rows.tasks::text[]) as task, unnest($rows.numbers::bigint[]) as number, unnest($rows.open::boolean[]) as open,
unnest($rows.hosts::text[]) as host, unnest($rows.processes::text[]) as process, unnest($rows.holders::text[]) as holder,
unnest($rows.watchers::text[]) as watcher, unnest($rows.can_be_handed_over::boolean[]) as can_be_handed_over,
unnest($rows.routes::text[]) as route, unnest($rows.wake_at::timestamptz[]) as wake_at, unnest($rows.pools::text[]) as pool
