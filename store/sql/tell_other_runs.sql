-- Continues `with heads as (...)`, the runs as this statement updates them. Leaves word for the runs that depend on them.
successes as (
    insert into successes (workflow_id, date, is_backfilling)
    select workflow_id, date, is_backfilling from heads
    where state = 'succeeded' and trigger <> 'workflow' and not is_extra
        and exists (select from links where target_id = heads.workflow_id and kind = 'after' offset 0)
)
-- For a run that others are built on, or that is built on others. $reworked has those with a repair or a change to a wait.
insert into staleness_checks (run_id, has_changed)
select id, true from heads
where case when id = any($reworked) or state <> (select state from runs where id = heads.id) then
    exists (select from links where target_id = heads.workflow_id and kind <> 'workflow' offset 0)
    or exists (select from links where workflow_id = heads.workflow_id and version = heads.version offset 0)
    or exists (select from stale_runs where run_id = heads.id offset 0)
    -- A sub-workflow's parent is built on it.
    or trigger = 'workflow' and id = any($reworked)
end
