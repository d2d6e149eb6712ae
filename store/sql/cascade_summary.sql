-- The namespace in which cascade $id began, and its `CascadeSummary` as a reader in $namespaces may see it.
with steps as (
    select s.position, $namespaces::text[] is null or w.namespace = any($namespaces) as is_visible, json_build_object(
        'run', r.id, 'workflow', case w.namespace when 'default' then w.name else w.namespace || '/' || w.name end,
        'date', r.date, 'scheduled_at', r.scheduled_at, 'step', s.state, 'state', r.state, 'stale', rebuilt.is_stale,
        'note', case when rebuilt.is_stale then format('it is still stale: `remora status %s` says why', r.id) else s.note end
    ) as step
    from cascade_steps s join runs r on r.id = s.run_id join workflows w on w.id = r.workflow_id,
        lateral (
            select s.state in ('source', 'restarted') and r.state = 'succeeded'
                and exists (select from stale_runs where run_id = r.id and replaced_by is null) as is_stale
        ) rebuilt
    where s.cascade_id = $id
)
select w.namespace, json_build_object(
    'id', c.id, 'created_by', c.created_by, 'created_at', c.created_at, 'cancelled_by', c.cancelled_by,
    'state', case
        when c.cancelled_by is not null then 'cancelled'
        when c.ended_at is not null then 'ended'
        -- A repair counts at once, and not only when a master has looked at the cascade again.
        when not is_repaired_since(c.id, c.blocked_at) then 'blocked'
        else 'running'
    end,
    'runs', array(select step from steps where is_visible order by position),
    'out_of_reach', (select count(*) from steps where not is_visible)
)
from cascades c join workflows w on w.id = c.workflow_id
where c.id = $id and c.is_armed
