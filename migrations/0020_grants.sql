-- People, the roles that they and their groups have, tokens that expire, and sign-ins and refusals in the audit trail.
-- A version's approvals may now have `approvers`.

-- Whoever has signed in through a provider.
create table people (
    id bigint generated always as identity primary key,
    provider text not null,
    subject text not null, -- the provider's own ID, which outlasts a change of name
    name text not null unique, -- in lower case
    groups text[] not null,
    confirmed_at timestamptz not null default now(), -- when the provider last vouched for all this
    is_lapsed boolean not null default false, -- it no longer does, so their sign-ins and tokens are refused
    unique (provider, subject)
);

create index people_of_group on people using gin (groups);

-- A grant goes by name, so that it can be made before its person first signs in.
create table grants (
    kind text not null check (kind in ('person', 'group')),
    name text not null,
    namespace text, -- null for the whole cluster
    role text not null,
    set_by text not null,
    set_at timestamptz not null default now()
);
create unique index grants_key on grants (kind, name, coalesce(namespace, ''));

alter table tokens
    add namespaces text[], -- null for all
    add person_id bigint references people on delete cascade,
    add expires_at timestamptz,
    add last_used_at timestamptz;
update tokens set namespaces = array[namespace] where namespace is not null;
-- Older masters go on reading this column until they are upgraded. A token that they would take for wider than it is
-- gets a namespace that cannot exist.
alter table tokens drop namespace;
alter table tokens add namespace text generated always as (
    case when person_id is not null or cardinality(namespaces) > 1 then '' else namespaces[1] end
) stored;
drop index tokens_name;
create unique index tokens_name on tokens (coalesce(person_id, 0), name) where revoked_at is null;

create view tokens_in_force as
select id, name, hash, role, namespaces, serves, person_id, last_used_at
from tokens where revoked_at is null and (expires_at > now()) is not false;

alter table cascades alter reach type text[] using case when reach is not null then array[reach] end;

alter table requests add rights jsonb; -- of the caller whom the reply was for

alter table audit add kind text not null default 'change';
create index audit_of_run on audit (run_id, id) where run_id is not null;
create index audit_of_visits on audit (kind, by, id) where kind <> 'change';
