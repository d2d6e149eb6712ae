-- Locks and reads those of the runs $ids that no other master holds.
select to_json(runs) as head, octet_length(concat(params, vars, outputs)) as head_bytes,
    workflow_id, version, revision, clock_timestamp() as now,
    triggered_by, request_id, overlap, is_undated, is_extra,
    trigger <> 'workflow' and not is_undated
        or (select max_active_runs is not null from workflows where id = workflow_id) as is_limited,
    exists (
        select from alert_routes
        where kind = 'namespace' and namespace = (select namespace from workflows where id = workflow_id)
    ) as has_default_alerts
from runs where id = any($ids) for no key update skip locked
