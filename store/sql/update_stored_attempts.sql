-- Ends a statement that inserts attempts. Connections are never updated, so an attempt keeps the settings that it began with.
on conflict (run_id, key) do update
set facts = excluded.facts, open = excluded.open, process = excluded.process, holder = excluded.holder, watcher = excluded.watcher,
    can_be_handed_over = excluded.can_be_handed_over, route = excluded.route, wake_at = excluded.wake_at, pool = excluded.pool
