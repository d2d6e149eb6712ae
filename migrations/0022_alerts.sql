-- Alerts that lead to their cause: defaults for a namespace, the cluster's own, folding, silences and incidents.

-- Null: the version names no `alerts`, and takes its namespace's.
alter table versions alter alerts drop not null;
update versions set alerts = null where alerts = '[]';

-- The `alerts` of the documents of `kind: namespace` and `kind: cluster`.
create table alert_routes (
    kind text not null,
    namespace text not null,
    connection text not null,
    events text[] not null,
    primary key (kind, namespace, connection)
);

create table silences (
    id bigint generated always as identity primary key,
    namespace text, -- null for one worker, or for everything
    workflow_id bigint references workflows on delete cascade,
    worker text,
    starts_at timestamptz not null,
    ends_at timestamptz not null,
    reason text not null,
    created_by text not null,
    request_id text not null unique, -- makes a repeated request find the first one's silence
    is_reviewed boolean not null default false -- after its end, the alerts that still hold have been queued again
);
create index silences_open on silences (ends_at) where not is_reviewed;

alter table alerts
    alter workflow_id drop not null, -- null for the cluster's own
    add namespace text, -- of the connection
    add problem text, -- for the cluster's own: its name in cluster_problems
    add subject text generated always as (coalesce(problem, workflow_id::text)) stored,
    add worker text,
    add task text,
    add reason text,
    add log_run bigint, -- with log_key, the attempt whose log tells why. It may be a sub-workflow's
    add log_key text,
    add queued_at timestamptz not null default now(), -- it is given up a day after this
    add sent_with bigint, -- the first alert of the message that it went in
    add silence_id bigint,
    add withheld text, -- 'silenced', 'overtaken' or 'dismissed'
    add delivery text not null generated always as (case
        when sent_at is not null then 'sent'
        when withheld is not null then withheld
        when due_at is null then 'given_up'
        when error is null then 'waiting'
        else 'failing'
    end) stored;
update alerts set namespace = (select namespace from workflows where id = workflow_id), queued_at = at;
alter table alerts alter namespace set not null;
create index alerts_waiting on alerts (namespace, connection, id) where due_at is not null;
create index alerts_unsent on alerts (id) where delivery in ('waiting', 'failing', 'given_up');
create index alerts_of_subject on alerts (subject, id);
create index alerts_of_message on alerts (sent_with) where sent_with is not null;
create index alerts_silenced on alerts (silence_id) where silence_id is not null;

-- A master takes a connection's turn by moving busy_until, so each gets one message at a time from all masters.
create table alert_turns (
    namespace text not null,
    connection text not null,
    busy_until timestamptz not null,
    pace jsonb not null default '{}', -- core's Pace
    primary key (namespace, connection)
);

-- What PagerDuty has open. An incident stands for one or more subjects, and is resolved with the last of them.
create table incidents (
    namespace text not null,
    connection text not null,
    key text not null,
    subject text not null,
    primary key (namespace, connection, key, subject)
);
create index incidents_of_subject on incidents (subject);

-- The task whose log tells why `task` has failed: itself, its first failed item, or a task of its sub-workflow.
create function failure_origin(run bigint, task text) returns tasks language plpgsql stable as $$
declare
    origin tasks;
    deeper tasks;
begin
    select * into origin from tasks where run_id = run and name = task;
    while origin.state = 'failed' loop
        if origin.facts ? 'fan' then
            -- `\` follows `[`, so this is a range of the primary key.
            select * into deeper from tasks
            where run_id = origin.run_id and name > origin.name || '[' and name < origin.name || '\' and state = 'failed'
            order by name limit 1;
        else
            select t.* into deeper from runs child join tasks t on t.run_id = child.id and t.name = split_part(child.reason, ': ', 1)
            where child.id = (origin.facts ->> 'child')::bigint and t.state = 'failed';
        end if;
        exit when not found;
        origin := deeper;
    end loop;
    return origin;
end $$;

-- What is wrong with the cluster now, so that each problem raises one alert, and one more at its end.
create table cluster_problems (name text primary key);

-- Records that a problem has begun, or with the event 'recovered' that it has ended.
create function report_cluster_problem(problem_name text, about_worker text, new_event text, new_message text)
returns void language plpgsql as $$ begin
    if new_event = 'recovered' then
        delete from cluster_problems where name = problem_name;
    else
        insert into cluster_problems (name) values (problem_name) on conflict do nothing;
    end if;
    if found then
        insert into alerts (namespace, connection, problem, worker, event, message)
        select namespace, connection, problem_name, about_worker, new_event, new_message
        from alert_routes where kind = 'cluster' and new_event = any(events);
    end if;
end $$;

-- A trigger, so that the alert is in the commit of its cause, whichever statement that is.
create function alert_of_worker() returns trigger language plpgsql as $$
declare
    worker_name constant text := new.name;
    worker constant text := 'worker ' || worker_name;
    disk constant text := 'the disk of ' || worker;
begin
    if new.departure is null then
        perform report_cluster_problem(worker, worker_name, 'recovered', worker || ' is back');
        if new.disk_full then
            perform report_cluster_problem(disk, worker_name, 'disk_full', disk || ' is full, so it takes no tasks');
        else
            perform report_cluster_problem(disk, worker_name, 'recovered', disk || ' has room again');
        end if;
    elsif new.state = 'lost' and old.departure is null then
        perform report_cluster_problem(worker, worker_name, 'worker_lost', worker || case new.departure
            when 'lease_expired' then ' was lost: its lease ran out'
            when 'process_gone' then ' was lost: an SSH probe found its process gone'
            when 'declared_dead' then ' was declared dead'
            else ' was lost'
        end);
    end if;
    return null;
end $$;
create trigger alert_of_worker after insert or update of departure, disk_full on workers
    for each row execute function alert_of_worker();
