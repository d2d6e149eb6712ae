-- Traces and lineage events. Runs also gain their reruns, and tasks the time that they have waited.

-- Each is committed with the start or the end that it tells of, and deleted once it is sent.
create table exports (
    sink text collate "C" not null,
    id bigint generated always as identity,
    export jsonb not null,
    primary key (sink, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000, vacuum_index_cleanup = on);

create table export_sinks (
    sink text collate "C" primary key,
    claim bigint, -- random, while a master is sending
    busy_until timestamptz not null default '-infinity', -- the end of that claim, or of the pause after a failure
    failures integer not null default 0, -- in a row
    error text, -- of the latest of those
    dropped_at timestamptz,
    drop_reason text
);
insert into export_sinks (sink) values ('traces'), ('lineage');

-- One row. The IDs of traces follow from those of runs, and this keeps two installations' apart.
create table export_salt (salt text not null);
insert into export_salt values (gen_random_uuid()::text);
