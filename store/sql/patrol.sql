-- Finds up to $limit of each kind of event that follows from the rows. `Finding` in patrol.rs reads them.
with recursive postponed (run_id) as (
    -- This hops from one run to the next in the index, however many tasks each has postponed.
    select min(run_id) from tasks where awaits = 'budget'
    union all
    select (select min(run_id) from tasks where awaits = 'budget' and run_id > postponed.run_id)
    from postponed where run_id is not null
), live_ticks as not materialized (
    select * from runs where trigger = 'schedule' and ended_at is null
), calls as (
    select t.run_id, t.name, (t.facts -> 'attempts')::integer as attempt,
        -- A stop holds from its first commit, although its walk has yet to come to this task.
        t.facts ->> 'stop' is not null
            or t.run_id in (select id from runs where has_steps_left and state in ('cancelling', 'restarting')) as is_stopping,
        (child.parent -> 'attempt')::integer as called_by,
        case when t.facts ? 'follows_latest' then t.facts -> 'awaits' -> 'run' -> 'params' end as params_for_latest,
        child.workflow_id, child.id, child.state, child.ended_at, child.reason, child.outputs,
        child.tally @> '{"is_final": true}' as is_final, child.parent @> '{"is_paused": true}' as knows_of_pause
    from tasks t, lateral (select * from runs where id = (t.facts ->> 'child')::bigint offset 0) child
    where t.awaits = 'run'
), awaiting_receipts as (
    -- No host is visited for these: a receipt may show that they have finished.
    select key from attempts where open and host = any(array(table unheard_hosts))
    union all
    select key from receipts
), findings (run_id, kind, detail) as (
    (select id, 'run_due', null::json from runs where least(late_at, timeout_at) <= now() limit $limit)

    union all
    (select r.id, 'backfill_cancelled', json_build_object('backfill', b.id, 'by', b.cancelled_by, 'generation', r.generation)
    from backfills b,
        lateral (select * from runs where backfill = b.id and ended_at is null offset 0) r
    where b.cancelled_at is not null and r.queued_at <= b.cancelled_at and r.state <> 'cancelling'
    limit $limit)

    union all
    (select id, 'retried_by_parent', json_build_object('attempt', attempt, 'latest', (
        select json_build_object('workflow_id', w.id, 'version', w.version, 'params', params_for_latest)
        from workflows w where w.id = calls.workflow_id and params_for_latest is not null
    )) from calls where called_by < attempt limit $limit)

    union all
    (select id, 'cancelled_by_parent', json_build_object('attempt', attempt) from calls
    where called_by = attempt and is_stopping and ended_at is null and state <> 'cancelling'
    limit $limit)

    union all
    (select id, 'paused_by_parent', json_build_object('is_paused', not knows_of_pause) from calls
    where called_by = attempt and not is_stopping and ended_at is null
        and knows_of_pause <> (select state in ('paused', 'suspending', 'suspended') from runs where id = calls.run_id)
    limit $limit)

    union all
    (select run_id, 'child_ended', json_build_object(
        'task', name, 'attempt', attempt, 'state', state, 'reason', reason, 'outputs', outputs, 'is_final', is_final
    ) from calls
    where called_by = attempt and ended_at is not null
    limit $limit)

    union all
    (select old.id, 'replaced', json_build_object('by', new.id, 'generation', old.generation)
    from runs new,
        lateral (select * from live_ticks where workflow_id = new.workflow_id and id < new.id offset 0) old
    where new.state = 'queued' and new.overlap = 'replace' and old.state <> 'cancelling'
        and not new.tally ? 'yields_to'
    limit $limit)

    -- A receipt may show that a sensor has succeeded before its time ran out.
    union all
    (select run_id, 'task_due', json_build_object('task', name) from tasks
    where wake_at <= now() and (awaits is distinct from 'sensor' or run_id not in (select run_id from receipts))
    order by wake_at limit $limit)

    -- A few runs at a time, so that each has a useful share of a batch, and at random, so that each has a turn.
    union all
    (select run_id, 'postponed', json_build_object('tasks', array(
        select name from tasks where awaits = 'budget' and run_id = chosen.run_id limit 200
    ))
    from (
        select run_id from (table postponed union select id from runs where has_steps_left) unfinished
        where run_id is not null and run_id not in (select run_id from set_aside where retry_at > now())
        order by random() limit 8
    ) chosen)

    union all
    (select run_id, 'attempt_due', json_build_object('key', key) from attempts
    where wake_at <= now() and key not in (table awaiting_receipts) order by wake_at limit $limit)

    -- An incarnation that is no longer in `workers` has been replaced by a newer one.
    union all
    (select run_id, 'holder_gone', json_build_object('key', key, 'incarnation', held.incarnation, 'departure', case
        when w.departure is not null then w.departure
        when exists (select from workers where detached = held.incarnation) then 'detached'
        else 'restarted'
    end)
    from (
        select run_id, key, holder from attempts where open and holder is not null
        union
        select run_id, key, watcher from attempts where watcher is not null
    ) held (run_id, key, incarnation)
    left join workers w on w.incarnation = held.incarnation
    where (w.id is null or w.departure is not null) and key not in (table awaiting_receipts)
    limit $limit)

    union all
    (select run_id, 'watcher_draining', json_build_object('key', key, 'incarnation', watcher)
    from attempts join workers on incarnation = watcher
    where watcher is not null and can_be_handed_over and state = 'draining'
    limit $limit)

    union all
    (select run_id, 'host_back', json_build_object('key', key, 'incarnation', incarnation)
    from attempts join workers on id = host
    where open and (process = 'orphaned' or process = 'ended' and facts #> '{upload,pending,sender,ssh}' is not null)
        and departure is null and stream is not null
    limit $limit)

    union all
    (select run_id, 'host_dead', json_build_object('key', key)
    from attempts join workers on id = host
    where open and departure = 'declared_dead'
        and (process in ('orphaned', 'fencing') or facts #> '{upload,pending,sender,ssh}' is not null)
        and key not in (table awaiting_receipts)
    limit $limit)
)
select
    (select coalesce(json_agg(json_build_array(run_id, json_build_object(kind, detail))), '[]') from findings
        where (select phase from timeline) <> 'checking')
        as findings,
    array(select run_id from set_aside where retry_at > now()) as set_aside,
    array(select distinct workflow_id from runs where state = 'queued') as with_queued_runs,
    ceil(1000 * extract(epoch from least(
        (select min(wake_at) from tasks where wake_at > now()),
        (select min(least(late_at, timeout_at)) from runs where least(late_at, timeout_at) > now()),
        (select min(wake_at) from attempts where wake_at > now())
    ) - now()))::bigint as next_deadline_in_ms
