-- The workflows in $namespaces, and by name alone those of other namespaces that their own files name.
-- A workflow has its schedule only if that has to tell whether its runs on $date are for one tick.
with live as (
    select id, namespace, name, version, state, tags, $namespaces::text[] is null or namespace = any($namespaces) as is_reached
    from workflows where state <> 'archived'
), edges as (
    select distinct l.workflow_id, l.target_id, l.kind, target.namespace, target.name
    from live w join links l on l.workflow_id = w.id and l.version = w.version join live target on target.id = l.target_id
    where w.is_reached
), needs as (
    select workflow_id, json_agg(json_build_object('workflow', namespace || '/' || name, 'kind', kind) order by namespace, name, kind) as needs
    from edges group by workflow_id
)
select id, namespace || '/' || name as workflow, not is_reached as is_out_of_reach, is_reached and state = 'disabled' as is_disabled,
    case when is_reached then tags else '{}' end as tags, coalesce(needs, '[]') as needs,
    case when is_reached and exists (select from runs where workflow_id = w.id and date = $date offset 1) then (
        select schedule from versions where workflow_id = w.id and version = w.version
    ) end as schedule
from live w left join needs on needs.workflow_id = w.id
where is_reached or id in (select target_id from edges)
order by namespace collate "C", name collate "C" limit $limit
