-- Begins a statement with `in_use`: the versions in $namespace that can still start a task, or that an open attempt
-- began on. A version that only runs are on comes with the `first` of them, and their `count`.
with live as (
    select id, workflow_id, version, tally from runs where state = 'queued'
    union all
    select id, workflow_id, version, tally from runs where ended_at is null and state <> 'queued'
), of_runs (run, workflow_id, version) as (
    select id, workflow_id, version from live
    union
    select id, workflow_id, (tally -> 'restart_with' ->> 'version')::integer from live where tally -> 'restart_with' ->> 'version' is not null
    union
    select r.id, r.workflow_id, coalesce((a.facts ->> 'version')::integer, r.versions_used[1], r.version)
    from attempts a join runs r on r.id = a.run_id where a.open
), in_use as (
    select name, id as workflow_id, version, null::bigint as first, 0::bigint as count
    from workflows where namespace = $namespace and state <> 'archived'
    union all
    select w.name, w.id, used.version, min(run), count(*)
    from of_runs used join workflows w on w.id = used.workflow_id
    where w.namespace = $namespace and (used.version <> w.version or w.state = 'archived')
    group by w.id, used.version
)
