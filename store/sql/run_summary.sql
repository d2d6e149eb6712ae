-- The columns of `RunSummary`, from `runs r` and `workflows w`.
r.id, case w.namespace when 'default' then w.name else w.namespace || '/' || w.name end as workflow,
r.version, r.state, r.generation, r.trigger, r.triggered_by, r.scheduled_at, r.date, r.params, r.vars,
case when w.version > r.version then w.version end as newer_version, r.only_tasks,
r.backfill, r.parent_run as parent, r.outputs, r.started_at, r.ended_at, coalesce(r.tally -> 'reruns', '{}') as reruns,
exists (select from stale_runs where run_id = r.id offset 0) as stale,
(select reason || case
    when replaced_by is not null then jsonb_build_array('{"words": "; run "}'::jsonb, jsonb_build_object('run', replaced_by),
        '{"words": " has taken its place"}'::jsonb)
    else coalesce((
        select jsonb_build_array(jsonb_build_object('words', format('; cascade %s will rebuild it%s', cascade_id, ': ' || note)))
        from coming_rebuilds where run_id = r.id order by cascade_id limit 1
    ), '[]')
end from stale_runs where run_id = r.id) as stale_reason,
coalesce((select reason from set_aside where run_id = r.id), r.reason) as reason
