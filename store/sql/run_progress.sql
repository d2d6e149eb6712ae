-- core's `staleness::Progress` of run $run, with its stored inputs and its stale sub-workflows.
with own_tasks as not materialized (
    select *, (facts ->> 'since')::timestamptz as entered_at, (facts ->> 'child')::bigint as child from tasks where run_id = $run
), own_links as (
    -- Nothing is built on a trial, so it never goes stale.
    select l.* from runs r join links l using (workflow_id, version)
    where r.id = $run and not (select is_trial from workflows where id = r.workflow_id)
)
select
    array(
        select json_build_object(
            'task', '', 'target_id', target_id, 'period', json_build_object('days', array[r.date, r.date]),
            'read_at', r.started_at, 'is_waived', false
        )
        from (select distinct target_id from own_links where kind = 'after') targets
        where r.trigger <> 'workflow' and not r.is_extra and r.started_at is not null
        union all
        select json_build_object(
            'task', t.name, 'target_id', l.target_id, 'target_task', l.target_task, 'period', t.facts #> '{awaits, upstream}',
            'read_at', coalesce(t.entered_at, r.started_at), 'is_waived', t.facts ? 'mark'
        )
        from own_links l join own_tasks t on split_part(t.name, '[', 1) = l.task
        where l.kind = 'wait_for' and t.state = 'succeeded' and t.facts -> 'awaits' ? 'upstream'
    ) as met,
    array(select r.queued_at union all (select at from history where run_id = r.id and kind = 'reset' order by id desc limit 1))
        as new_starts,
    (select coalesce(json_object_agg(task, at), '{}') from (
        select split_part(name, '[', 1) as task, min(least(
            case when state not in ('pending', 'failed', 'upstream_failed', 'cancelled') then entered_at end,
            -- A retry goes on with what a sub-workflow has done.
            (select started_at from runs where id = child)
        )) as at
        from own_tasks
        where exists (select from history where run_id = r.id and kind in ('reset', 'retry_requested', 'marked'))
        group by 1
    ) work where at is not null) as work,
    array(select to_json(i) from run_inputs i where run_id = r.id order by task, target_id) as stored,
    array(
        select json_build_object('task', t.name, 'child', c.id, 'has_run_again', s.run_id is null, 'origin', s.origin)
        from own_tasks t join runs c on c.id = t.child left join stale_runs s on s.run_id = c.id
        where exists (select from own_links where kind = 'workflow') and (
            s.run_id is not null
            or t.state = 'succeeded' and c.queued_at > t.entered_at
        )
        order by t.name
    ) as calls,
    -- For each call among the run's stale tasks, when its newest sub-workflow started, or now if that is still to come.
    (select coalesce(json_object_agg(task, at), '{}') from (
        select l.task, max(coalesce((select started_at from runs where id = t.child), clock_timestamp())) as at
        from stale_runs s join own_links l on l.kind = 'workflow' and l.task = any(s.tasks)
            join own_tasks t on split_part(t.name, '[', 1) = l.task
        where s.run_id = r.id and (t.child is not null or t.state in ('pending', 'queued', 'waiting'))
        group by l.task
    ) marked) as marked_calls
from runs r where r.id = $run
