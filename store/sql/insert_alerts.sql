insert into alerts (namespace, workflow_id, run_id, event, connection, message, pieces, task, reason, log_run, log_key)
select w.namespace, w.id, new.run_id, event, route.connection, message, pieces, t.name,
    case when t.state = 'failed' then t.facts ->> 'reason' end, log.run_id, log.key
from rows from (jsonb_to_recordset($alerts) as (
    workflow_id bigint, run_id bigint, event text, connection text, message text, pieces jsonb, task text,
    if_last_run_failed boolean
)) with ordinality new
join workflows w on w.id = new.workflow_id
cross join lateral (
    select new.connection where new.connection is not null
    union all
    select connection from alert_routes
    where new.connection is null and kind = 'namespace' and namespace = w.namespace and new.event = any(events)
) route
-- A run's reason begins with the name of the first task that has failed.
left join lateral (
    select * from tasks
    where run_id = new.run_id and name = coalesce(new.task, case when event = 'failed' then split_part(message, ': ', 1) end)
    offset 0
) t on true
left join lateral (
    select a.run_id, a.key from failure_origin(t.run_id, t.name) origin, attempts a
    where a.run_id = origin.run_id and a.task = origin.name and a.number = (origin.facts -> 'attempts')::integer and a.number > 0
    offset 0
) log on true
-- A success for an earlier date is no recovery from a later date's failure.
where not is_trial_run(new.run_id) and (not if_last_run_failed or (
    select other.state = 'failed' and other.scheduled_at <= (select scheduled_at from runs where id = new.run_id)
    from runs other
    where workflow_id = new.workflow_id and id <> new.run_id and (state = 'failed' or state = 'succeeded' and only_tasks is null)
        and (parent_run is null or not is_trial_run(other.id))
    order by date desc, scheduled_at desc, id desc limit 1
))
order by new.ordinality
