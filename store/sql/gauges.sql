with live_runs as (
    select state from runs where ended_at is null and state <> 'queued'
    union all
    select state from runs where state = 'queued'
), named_workers as (
    select distinct on (name) state, (offer -> 'slots')::integer as slots from workers where not is_removed order by name, registered_at desc
)
select count(*) as queued_tasks, greatest(extract(epoch from now() - min(since)), 0) as queue_age_seconds,
    (select greatest(extract(epoch from now() - min(next_tick)), 0) from workflows where state = 'enabled')
        as tick_overdue_seconds,
    (select count(*) from attempts where open and process = 'fencing' and facts ->> 'outcome' is not null)
        as open_unconfirmed_kills,
    (select count(*) from alerts where due_at is not null and error is not null) as failing_alerts,
    (select count(*) from exports) as unsent_exports,
    (select count(*) from timeline where phase = 'holding') as recovery_holding,
    (select coalesce(sum(slots), 0) from named_workers where state = 'online') as slots,
    (select count(*) from attempts where open and process <> 'ended') as processes,
    (select json_object_agg(state, (select count(*) from live_runs where state = states.state))
    from unnest('{queued, running, paused, suspending, suspended, restarting, cancelling}'::text[]) states (state))
        as live_runs,
    (select json_object_agg(state, (select count(*) from named_workers where state = states.state))
    from unnest('{online, draining, lost, stopped}'::text[]) states (state)) as workers
from tasks where route is not null
