-- Large runs are changed in bounded steps.

-- core's `RunHead::has_steps_left`. An index on `tally` itself would be written with every change of a run.
alter table runs add has_steps_left boolean not null default false;
create index runs_with_steps_left on runs (id) where has_steps_left;

-- Stored forms: d64dfd237379bd3e
