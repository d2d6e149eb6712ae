-- Claims $sink for $lease if anything waits for it, and returns its oldest exports. An idle sink is not written to.
with claimed as (
    update export_sinks set claim = $claim, busy_until = now() + $lease
    where sink = $sink and busy_until <= now() and exists (select from exports where sink = $sink)
    returning failures, error
)
select json_build_object('id', e.id, 'failures', failures, 'error', error, 'export', export, 'parent_workflow', (
    select json_build_object('namespace', w.namespace, 'name', w.name)
    from runs r join workflows w on w.id = r.workflow_id where r.id = (export #>> '{parent,run}')::bigint
))
from claimed, lateral (select * from exports where sink = $sink order by id limit $limit) e
order by e.id
