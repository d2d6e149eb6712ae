-- The editor: where a workflow comes from, and trial runs.

-- git: api-types' `GitOrigin`, if the file that was last applied is in a git repository.
-- edited_by: who has saved it in the editor since a file was last applied.
-- is_trial: the row holds the trials of the workflow that it is named after. It is always archived, so nothing starts it.
alter table workflows
    add git jsonb,
    add edited_by text,
    add is_trial boolean not null default false;

-- Whether a run is a trial, or a sub-workflow of one at any depth.
create function is_trial_run(run bigint) returns boolean language sql stable as $$
    with recursive above as (
        select workflow_id, parent_run from runs where id = run
        union all
        select r.workflow_id, r.parent_run from above, lateral (select * from runs where id = above.parent_run offset 0) r
    )
    select exists (select from above where (select is_trial from workflows where id = above.workflow_id))
$$;
