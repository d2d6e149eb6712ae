insert into links (workflow_id, version, task, name, kind, target_id, target_task)
select w.id, w.version, new.task, new.name, new.kind, target.id, new.target_task
from workflows w,
    jsonb_to_recordset($links) new (
        task text, name text, kind text, target_namespace text, target_name text, target_task text
    )
    join workflows target on target.namespace = new.target_namespace and target.name = new.target_name
where w.namespace = $self.namespace and w.name = $name and target.state <> 'archived'
on conflict (workflow_id, version, task, name) do update set target_id = excluded.target_id
