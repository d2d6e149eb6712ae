-- Continues `with seen as (...)`, which has the runs of $namespaces, each with its `summary`.
, own as not materialized (
    select * from workflows where state <> 'archived' and ($namespaces::text[] is null or namespace = any($namespaces))
), active as (
    select id, state, reason, summary from seen where ended_at is null and state <> 'queued'
), queued as (
    select id, workflow_id, summary from seen where state = 'queued' and backfill is null
), failing as (
    select (select summary from seen where id = r.id) as run, r.ended_at,
        (select count(*) from runs
        where workflow_id = w.id and state = 'failed' and ended_at > now() - interval '24h') as failures,
        -- A backfill of earlier days, or of fewer tasks, does not make up for the failure.
        exists (select from runs where workflow_id = w.id and date >= r.date and id > r.id and state = 'succeeded'
            and (only_tasks is null or only_tasks @> r.only_tasks))
            as has_succeeded_since
    from own w,
        lateral (
            select * from runs where workflow_id = w.id and state = 'failed'
            order by ended_at > now() - interval '24h' desc, date desc, id desc limit 1
        ) r
), without_run as (
    -- Schedules whose latest tick, within a day, was skipped or had its run replaced, and has not been backfilled.
    select w.namespace || '/' || w.name as workflow, at, skipped
    from own w,
        lateral (
            (select last as at, reason as skipped from skipped_ticks
            where workflow_id = w.id and reason not in ('excluded', 'disabled', 'day_off') order by first desc limit 1)
            union all
            select scheduled_at, null from (
                select * from runs where workflow_id = w.id and trigger = 'schedule' and ended_at is not null
                order by scheduled_at desc limit 1
            ) r
            where state = 'cancelled' and overlap = 'replace'
                and exists (select from history where run_id = r.id and kind = 'cancel_requested' and by is null)
            order by at desc limit 1
        ) latest
    where w.state = 'enabled' and at > now() - interval '24h' and not exists (
        select from runs where workflow_id = w.id and trigger = 'schedule' and scheduled_at > at and state = 'succeeded'
    ) and not exists (
        select from dated_runs where workflow_id = w.id and date between at::date - 2 and at::date + 2
            and trigger = 'backfill' and scheduled_at = at and state <> 'cancelled'
    )
), waits as (
    select route as kind, run_id, name, since from tasks where route is not null
    union all
    select awaits, run_id, name, since from tasks where awaits in ('approval', 'upstream', 'sensor')
    union all
    select 'attempt ' || process, run_id, task, (facts ->> 'since')::timestamptz from attempts
    where open and facts ->> 'outcome' is null and (
        process <> 'held' and process <> 'ended' or route is not null
        or facts ->> 'engine_trouble' is not null or facts ->> 'stop' is not null
        or facts ->> 'storage_trouble' is not null or facts #> '{upload,pending}' is not null
    )
), ranked as (
    select run_id, name, row_number() over (partition by kind order by since) as place
    from (select distinct on (kind, run_id) * from waits order by kind, run_id, since, name) longest
    where run_id in (select id from active where state not in ('paused', 'suspended'))
        and run_id not in (select run_id from set_aside)
)
select
    array(select to_json(failing) from failing where failures > 0 or not has_succeeded_since
        order by has_succeeded_since, ended_at desc limit $limit) as failing,
    array(select summary from active where reason is not null and id not in (select run_id from set_aside)
        order by id limit $limit) as with_failed_task,
    array(select summary from set_aside, lateral (select summary from seen where id = run_id offset 0) run
        order by run_id limit $limit) as set_aside,
    array(select to_json(without_run) from without_run order by at desc limit $limit) as without_run,
    array(select summary from (select id, summary from active union all select id, summary from queued) live
        where exists (select from history where run_id = live.id and kind = 'late') order by id limit $limit) as late,
    array(select summary from active order by state not in ('paused', 'suspended'), id limit $limit) as active,
    (select coalesce(json_object_agg(state, count), '{}') from (select state, count(*) from active group by state) counts) as active_counts,
    array(
        (select json_build_object('run', run_id, 'task', name) from ranked where place <= $limit order by place limit 3 * $limit)
        union all
        (select json_build_object('run', min(id)) from queued group by workflow_id order by min(id) limit $limit)
    ) as waits,
    array(select json_build_object('run', summary, 'task', task, 'host', facts -> 'host_name')
        from attempts, lateral (select summary from seen where id = run_id offset 0) run
        where open and process = 'fencing' and facts ->> 'outcome' is not null limit $limit) as unconfirmed_kills,
    array(select json_build_array(json_build_object('namespace', namespace, 'name', name), next_tick, (
            select schedule from versions where workflow_id = own.id and version = own.version
                and (calendar is not null or schedule::jsonb -> 'exclude' <> '[]')
        ))
        from own where state = 'enabled' and next_tick is not null order by next_tick limit 64) as cursors,
    (select count(*) from alerts
    where delivery = 'failing' and ($namespaces::text[] is null or namespace = any($namespaces))) as failing_alerts,
    (select count(*) from alerts
    where delivery = 'given_up' and ($namespaces::text[] is null or namespace = any($namespaces))) as given_up_alerts,
    exists (select from own) as has_workflows
