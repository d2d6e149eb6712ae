-- Adds to the runs' records the variables that the connections of their new attempts name, and that the runs have never looked at.
-- A connection can be changed to name them after a run is made. One that a run has seen unset stays so, and its tasks agree.
-- $begun is a JSON list of pairs: a run's ID, and the name of a connection.
update runs set vars = late.vars || runs.vars
from (
    select r.id, jsonb_object_agg(v.name, v.value) as vars
    from jsonb_array_elements($begun) pair
        join runs r on r.id = (pair ->> 0)::bigint
        join workflows w on w.id = r.workflow_id
        join connections c on c.namespace = w.namespace and c.name = pair ->> 1
        join variables v on v.namespace = c.namespace and v.name = any(c.var_names) and not r.vars ? v.name
    where not exists (
        select from versions where workflow_id = r.workflow_id and version = r.version and v.name = any(var_names)
    ) and not exists (
        select from attempts a, jsonb_array_elements(a.connections) used
        where a.run_id = r.id and used #> '{templates, vars, names}' ? v.name
    )
    group by r.id
) late
where runs.id = late.id
returning runs.id, runs.vars
