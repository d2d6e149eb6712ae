-- Writes everything that a batch has changed, and sends its hints to other masters, in one round trip.
-- $heads, $tasks, $attempts, $history and $exports are JSON lists of rows. $runs repeats the heads' IDs for the index.
with heads as (
    update runs
    set state = new.state, generation = new.generation, parent = new.parent, tally = new.tally, versions_used = new.versions_used,
        suspension = new.suspension, reason = new.reason, outputs = new.outputs,
        queued_at = new.queued_at, started_at = new.started_at, ended_at = new.ended_at,
        late_at = new.late_at, timeout_at = new.timeout_at, revision = $self.revision
    from jsonb_populate_recordset(null::runs, $heads) new
    where runs.id = new.id and runs.id = any($runs)
    returning runs.id, runs.version, runs.workflow_id, runs.date, runs.state, runs.trigger, runs.is_extra, runs.is_backfilling
), successes as (
    insert into successes (workflow_id, date, is_backfilling)
    select workflow_id, date, is_backfilling from heads
    where state = 'succeeded' and trigger <> 'workflow' and not is_extra
        and exists (select from links where target_id = heads.workflow_id and kind = 'after' offset 0)
), staleness_checks as (
    -- For a run that others are built on, or that is built on others. $reworked has those with a repair or a change to a wait.
    insert into staleness_checks (run_id, has_changed)
    select id, true from heads
    where case when id = any($reworked) or state <> (select state from runs where id = heads.id) then
        exists (select from links where target_id = heads.workflow_id and kind <> 'workflow' offset 0)
        or exists (select from links where workflow_id = heads.workflow_id and version = heads.version offset 0)
        or exists (select from stale_runs where run_id = heads.id offset 0)
        -- A sub-workflow's parent is built on it.
        or trigger = 'workflow' and id = any($reworked)
    end
), tasks as (
    insert into tasks (run_id, name, facts, state, since, wake_at, route, rank, pool, awaits)
    select run_id, name, facts, state, since, wake_at, route, rank, pool, awaits
    from jsonb_populate_recordset(null::tasks, $tasks)
    on conflict (run_id, name) do update
    set facts = excluded.facts, state = excluded.state, since = excluded.since,
        wake_at = excluded.wake_at, route = excluded.route, rank = excluded.rank,
        pool = excluded.pool, awaits = excluded.awaits
), attempts as (
    insert into attempts (
        run_id, key, facts, task, number, open, host, process, holder, watcher, can_be_handed_over, route, wake_at, pool,
        connection, connections
    )
    select run_id, key, facts, task, number, open, host, process, holder, watcher, can_be_handed_over, route, wake_at, pool,
        -- Never updated, so an attempt keeps the settings that it began with.
        case when connection is not null then (
            select settings from connections where namespace = new.connection ->> 0 and name = new.connection ->> 1
        ) end,
        case when connections is not null then (
            select coalesce(jsonb_agg(bound_connection(c, (select vars from runs where id = new.run_id))), '[]') from connections c
            where c.namespace = new.connections ->> 0 and c.name = any(array(select jsonb_array_elements_text(new.connections -> 1)))
        ) end
    from jsonb_populate_recordset(null::attempts, $attempts) new
    on conflict (run_id, key) do update
    set facts = excluded.facts, open = excluded.open, process = excluded.process,
        holder = excluded.holder, watcher = excluded.watcher,
        can_be_handed_over = excluded.can_be_handed_over, route = excluded.route,
        wake_at = excluded.wake_at, pool = excluded.pool
), history as (
    insert into history (run_id, at, task, kind, message, by, pieces)
    select run_id, at, task, kind, message, by, pieces from jsonb_populate_recordset(null::history, $history)
), exports as (
    insert into exports (sink, export) select sink, export from jsonb_to_recordset($exports) new (sink text, export jsonb)
    where sink <> 'lineage' or not is_trial_run((export ->> 'run')::bigint)
)
select pg_notify($CHANNEL, payload) from unnest($hints::text[]) payload
