select w.namespace, w.name, w.version, w.state, v.description, w.tags, w.owner, w.git, v.schedule, v.calendar,
    array(select name from links where workflow_id = w.id and version = w.version and kind = 'after' order by name) as after,
    case when v.has_webhook then format('/hooks/%s/%s', w.namespace, w.name) end as webhook,
    case when w.state = 'disabled' then w.next_tick end as stopped_at_tick,
    case when w.state = 'enabled' then w.next_tick end as next_tick, recent_runs, recent_runs[1] as last_run
from workflows w join versions v on v.workflow_id = w.id and v.version = w.version,
    lateral (select array(
        select json_build_object('id', id, 'state', state) from runs
        -- As a range, so that no plan walks back through every workflow's runs.
        where (workflow_id, id) > (w.id, 0) and workflow_id <= w.id order by workflow_id desc, id desc limit 10
    ) as recent_runs offset 0) recent
