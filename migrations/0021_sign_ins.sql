-- Signing in through a provider, in a browser or on the command line.

-- Browsers send a cookie to every port of its host, so its name has this ID. The first master to need it makes it.
create table installation (
    is_only boolean primary key default true check (is_only),
    id text not null
);

-- What it takes to ask a provider about a person again.
create table provider_sessions (
    id bigint generated always as identity primary key,
    person_id bigint not null references people on delete cascade,
    renewal text not null, -- OpenID Connect's tokens, encrypted, or the name that was typed for LDAP
    is_renewable boolean not null,
    confirmed_at timestamptz not null default now(),
    checking_until timestamptz, -- one master's lease, since a refresh token may work only once
    failed_at timestamptz -- when the provider was last found to be away, unless it has answered since
);
create index provider_sessions_of_person on provider_sessions (person_id);

alter table sign_ins
    alter token_id drop not null,
    add session_id bigint references provider_sessions on delete cascade,
    add kind text not null default 'browser', -- or 'link', or 'command_line'
    add check (num_nonnulls(token_id, session_id) = 1);
update sign_ins set kind = 'link' where is_link;
alter table sign_ins drop is_link;
create index sign_ins_of_session on sign_ins (session_id);

-- A person's newest session outlives their sign-ins while they have tokens, which must end if the person is removed.
create view unused_provider_sessions as
select id from provider_sessions s
where not exists (select from sign_ins where session_id = s.id)
    and (not exists (select from tokens_in_force t where t.person_id = s.person_id)
        or exists (select from provider_sessions o where o.person_id = s.person_id and (o.confirmed_at, o.id) > (s.confirmed_at, s.id)));

-- The tries since an account's last right password, which all masters count together.
create table password_tries (
    account text primary key,
    count integer not null,
    next_at timestamptz not null
);
