-- Once a silence has ended, queues those of its alerts whose problem is still there.
with ended as (
    update silences set is_reviewed = true
    where id = any(array(select id from silences where not is_reviewed and ends_at <= now() limit 10 for update skip locked))
    returning id
)
update alerts a set withheld = null, silence_id = null, due_at = now(), queued_at = now(), tries = 0
where silence_id = any(array(table ended)) and event <> 'recovered' and case
    when problem is not null then
        exists (select from cluster_problems where name = a.problem)
        and not exists (select from alerts later where later.subject = a.subject and later.id > a.id and later.connection = a.connection)
    when event = 'failed' then exists (
        select from runs r
        where r.id = a.run_id and r.state not in ('succeeded', 'cancelled') and not exists (
            select from runs later
            where later.workflow_id = r.workflow_id and later.id > r.id and later.date >= r.date
                and later.state = 'succeeded' and later.only_tasks is null
                and (later.parent_run is null or not is_trial_run(later.id))
        )
    )
    when event in ('late', 'host_unreachable') then exists (select from runs where id = a.run_id and ended_at is null)
    when event = 'running_long' then exists (select from tasks where run_id = a.run_id and name = a.task and facts ? 'overrun')
    when event = 'stale' then exists (select from stale_runs where run_id = a.run_id)
    -- The schedule still stands at its calendar's end.
    when event = 'tick_skipped' then
        exists (select from workflows where id = a.workflow_id and undecided_tick = next_tick and undecided_tick <= a.at)
    else event = 'unconfirmed_kill'
end
