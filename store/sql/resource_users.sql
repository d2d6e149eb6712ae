-- Continues versions_in_use.sql. What uses the resources of one $kind that have these $names, as core's `ResourceUser`.
, users (resource, kind, name, first, count) as (
    select split_part(used, '/', 2), case when first is null then 'workflow' else 'runs' end, name, first, count
    from in_use join version_uses using (workflow_id, version), unnest(uses) used
    where split_part(used, '/', 1) = $kind::text and (first is null or $is_read_by_live_runs::boolean)
    union all
    select secret, 'connection', name, null, 0 from connections, secrets_in(settings) secret
    where $kind = 'secret' and namespace = $namespace
    union all
    select variable, 'connection', name, null, 0 from connections, unnest(var_names) variable
    where $kind = 'variable' and namespace = $namespace
    union all
    select connection, 'alerts', kind, null, 0 from alert_routes where $kind = 'connection' and namespace = $namespace
    union all
    -- An attempt keeps its connections as they were when it began, and needs their secrets until it closes.
    select secret, 'runs', w.name, min(r.id), count(distinct r.id)
    from attempts a join runs r on r.id = a.run_id join workflows w on w.id = r.workflow_id,
        secrets_in(coalesce(a.connections, a.connection)) secret
    where $kind = 'secret' and a.open and w.namespace = $namespace
    group by secret, w.name
)
select distinct on (resource, first, kind, name) * from users where resource = any($names)
order by resource, first nulls first, kind, name
