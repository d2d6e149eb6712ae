with workflow as (
    insert into workflows as old (namespace, name, version, next_tick, max_active_runs, tags, owner)
    select $self.namespace, $name, ($new_version::jsonb ->> 'version')::integer, $next_tick, $max_active_runs,
        $workflow.tags::text[], $workflow.owner::text
    on conflict (namespace, name) do update
    set version = excluded.version, next_tick = $next_tick, max_active_runs = $max_active_runs,
        tags = excluded.tags, owner = excluded.owner,
        -- The ticks that have waited for a calendar count as missed.
        scheduled_since = case when old.next_tick = $next_tick and old.undecided_tick is distinct from old.next_tick
            then old.scheduled_since else now() end
    returning id
)
insert into versions (
    workflow_id, version, digest, definition, files, source, var_names, connection_names,
    description, schedule, calendar, run_days, params, deadline_ms, has_webhook, alerts, applied_by, format
)
select id, version, digest, $definition, files, $source, var_names, connection_names,
    description, schedule, calendar, run_days, params, deadline_ms, has_webhook, alerts, applied_by, 2
from workflow, jsonb_populate_record(null::versions, $new_version)
returning workflow_id
