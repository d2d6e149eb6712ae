-- Changing and deleting connections, pools and the like; removed workers, former names and aborted uploads.

-- `set_at` is also the revision that a change must name. `set_by` is null for what an earlier release stored.
alter table connections add column set_by text, add column set_at timestamptz not null default now();
-- A deleted pool keeps its row, since a retry may bring back a run whose version names it.
alter table pools
    add column set_by text,
    add column set_at timestamptz not null default now(),
    add column is_deleted boolean not null default false;

-- The resources that an apply has defined. `changed_by` is whoever has changed one by hand since.
create table applied_resources (
    namespace text not null,
    kind text not null,
    name text not null,
    changed_by text,
    primary key (namespace, kind, name)
);
insert into applied_resources (namespace, kind, name)
select namespace, 'connection', name from connections
union all select namespace, 'pool', name from pools
union all select namespace, 'calendar', name from calendars;

-- The resources that a version names, each as KIND/NAME. A row is derived when it is first needed.
create table version_uses (
    workflow_id bigint not null,
    version integer not null,
    uses text[] not null,
    primary key (workflow_id, version),
    foreign key (workflow_id, version) references versions on delete cascade
);

-- The secrets that connections' settings refer to.
create function secrets_in(settings jsonb) returns setof text language sql immutable as $body$
    select distinct name #>> '{}' from jsonb_path_query(settings, 'lax $.**."$secret"') name
$body$;

-- A worker is to try a connection. The master that it is linked to writes the `finding`.
create table connection_tests (
    id bigint not null,
    worker text not null,
    namespace text not null,
    name text not null,
    finding jsonb,
    asked_at timestamptz not null default now(),
    primary key (id, worker)
);

-- A removed worker keeps its row. Without it, its return would look like a database that has lost commits.
alter table workers add column is_removed boolean not null default false;
create index workers_gone on workers (name) where departure is not null;

create table former_names (
    namespace text not null,
    name text not null,
    workflow_id bigint not null references workflows on delete cascade,
    primary key (namespace, name)
);
insert into former_names
select distinct on (1, 2) w.namespace, substr(a.message, length('renamed it from ') + 1), w.id
from audit a join workflows w on w.id = a.workflow_id
where a.run_id is null and a.message like 'renamed it from %'
order by 1, 2, a.id desc;

-- The files that have been uploaded, in part or whole, until it is known whether a version has them.
create table uploads (
    digest text collate "C" primary key,
    touched_at timestamptz not null default now()
);
insert into uploads (digest) select distinct digest from file_chunks;
