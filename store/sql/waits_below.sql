-- For each task of run $run that waits for a sub-workflow: a run at any depth below it that waits for a
-- person, by preference for an approval.
with recursive below (caller, id) as (
    select name, (facts ->> 'child')::bigint from tasks where run_id = $run and awaits = 'run'
    union all
    select caller, (t.facts ->> 'child')::bigint
    from below, lateral (select facts from tasks where run_id = below.id and awaits = 'run' offset 0) t
)
select distinct on (caller) caller, r.id as run, ask.name as task, ask.question
from below
    cross join lateral (select id, state, suspension from runs where id = below.id offset 0) r
    left join lateral (
        select name, facts #>> '{awaits,approval}' as question from tasks
        where run_id = below.id and awaits = 'approval' order by since, name limit 1
    ) ask on true
where ask.name is not null or r.state in ('paused', 'suspended') and not r.suspension @> '{"is_by_parent": true}'
order by caller, ask.name is null, r.id
