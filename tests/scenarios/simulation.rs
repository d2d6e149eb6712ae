//! The simulation's histories, replayed on PostgreSQL. The store's SQL must give the answers that
//! the simulation's model gave, or the simulation would prove nothing about the real thing.

use std::ops::Range;
use std::sync::Arc;

use remora_core::batch::{RunStorage, Size, apply_events};
use remora_core::id::RunId;
use remora_core::run::Event;
use remora_core::secret::sealed::NoCipher;
use remora_core::workflow::Control;
use remora_simulation::history::{self, Action, Commit, History, Rows, clock};
use remora_store::{Fetch, Store, Writer};
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection, query};

use crate::harness::Cluster;

/// The simulation's time, in place of the server's for all sessions that begin afterwards.
const SET_UP_CLOCK: &str = "
    create table test_clock as select now() as at;
    create function now() returns timestamptz stable return (select at from test_clock);
    create function clock_timestamp() returns timestamptz stable return (select at from test_clock);
    alter table runs alter queued_at set default public.now();
    do $$ begin
        execute format('alter database %I set search_path = public, pg_catalog', current_database());
    end $$";

const INSERT_WORKFLOW: &str = "
    with workflow as (
        insert into workflows (namespace, name, version, max_active_runs)
        values ($2, $1::jsonb ->> 'name', 1, ($1::jsonb ->> 'max_active_runs')::integer) returning id
    )
    insert into versions (workflow_id, version, format, digest, definition, files, source, schedule, params, alerts, applied_by)
    select id, 1, 2, '', $1, '[]', '', nullif($1::jsonb -> 'schedule', 'null'), '{}', '[]', 'test' from workflow";

const INSERT_MENDED: &str = "
    insert into versions (workflow_id, version, format, digest, definition, files, source, schedule, params, alerts, applied_by)
    select workflow_id, 2, format, digest, $1, files, source, schedule, params, alerts, applied_by from versions
    where workflow_id = (select min(id) from workflows where namespace = $2)";

const INSERT_ROWS: &str = "
    with backfills as (
        insert into backfills (id, workflow_id, first, last, max_active, plan, created_by) overriding system value
        select id, 1, 'epoch', 'epoch', max_active, '{}', 'test' from jsonb_populate_recordset(null::backfills, $1)
        on conflict do nothing
    ), workers as (
        insert into workers (
            id, name, incarnation, stream, departure, detached, leaving, offer, registered_at, version, token_id, lease_ms, heard_ms
        )
        select id, name, incarnation, stream, departure, detached, leaving, offer, registered_at, '', 1, 0, 0
        from jsonb_populate_recordset(null::workers, $2)
    ), variables as (
        insert into variables (namespace, name, value, set_by) select 'default', key, value, 'test' from jsonb_each_text($4)
        on conflict (namespace, name) do update set value = excluded.value
    ), runs as (
        insert into runs (
            id, workflow_id, trigger, overlap, is_undated, backfill, is_backfilling, scheduled_at, date, queued_at, late_at, version, params, vars
        ) overriding system value
        select id, workflow_id, trigger, overlap, is_undated, backfill, is_backfilling, scheduled_at, date, queued_at, late_at, 1, params, vars
        from jsonb_populate_recordset(null::runs, $3) on conflict (id) do nothing returning id
    )
    select setval('runs_id_seq', max(id)) from runs";

fn assert_agreement(seeds: Range<u64>) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for seed in seeds {
        let cluster = Cluster::new();
        runtime.block_on(replay(&cluster.postgres.url(), seed));
    }
}

async fn replay(url: &str, seed: u64) {
    let history = History::of(seed);
    let mut db = PgConnection::connect(url).await.unwrap();
    set_up(&mut db, &history).await;
    let store = Store::open(url).await.unwrap();
    let mut writer = store.writer(history.fence_timeout, Arc::new(NoCipher));
    let mut inserted = &Rows::default();
    for (index, step) in history.steps.iter().enumerate() {
        query("update test_clock set at = $1").bind(step.now).execute(&mut db).await.unwrap();
        if step.rows != *inserted {
            db.execute("delete from workers").await.unwrap();
            let Rows { runs, backfills, workers, variables } = &step.rows;
            query(INSERT_ROWS)
                .bind(backfills)
                .bind(workers)
                .bind(runs)
                .bind(variables)
                .execute(&mut db)
                .await
                .unwrap();
            inserted = &step.rows;
        }
        // So that some batches load their runs, and others remember them.
        if index % 7 == 0 {
            writer.clear_cache();
        }
        let place = format!("seed {seed}, step {index}");
        match &step.action {
            Action::Commit(commit) => {
                record_commands(&mut db, commit).await;
                replay_commit(&mut writer, commit, history.step_size, &place).await;
            }
            Action::Patrol(expected) => {
                let mut events = store.patrol(1000).await.unwrap().events;
                events.extend(store.upstream().wait_events().await.unwrap());
                assert_same(&history::sorted(events), expected, &place);
            }
        }
    }
}

async fn set_up(db: &mut PgConnection, history: &History) {
    db.execute("set synchronous_commit = off").await.unwrap();
    db.execute(SET_UP_CLOCK).await.unwrap();
    let pool = query("insert into pools (namespace, name, slots) values ('default', 'pool', $1)");
    pool.bind(history.pool_slots as i32).execute(&mut *db).await.unwrap();
    let mut links = Vec::new();
    let firsts = history
        .workflows
        .iter()
        .zip(1..)
        .map(|((workflow, namespace), id)| (workflow, *namespace, id, 1));
    for (workflow, namespace, id, version) in
        firsts.chain(history.mended.iter().map(|it| (it, "default", 1, 2)))
    {
        let definition = serde_json::to_string(workflow).unwrap();
        let insert = if version == 1 { INSERT_WORKFLOW } else { INSERT_MENDED };
        query(insert).bind(definition).bind(namespace).execute(&mut *db).await.unwrap();
        links.extend(workflow.tasks().filter_map(|(name, task)| {
            let (kind, target) = match task.control.as_deref()? {
                Control::Workflow { .. } => ("workflow", 2),
                Control::WaitFor { .. } => ("wait_for", 1),
                _ => return None,
            };
            Some(json!({"workflow_id": id, "version": version, "task": name, "name": "", "kind": kind, "target_id": target}))
        }));
    }
    let insert = query("insert into links select * from jsonb_populate_recordset(null::links, $1)");
    insert.bind(json!(links)).execute(db).await.unwrap();
}

/// As the API does, before it submits a command.
async fn record_commands(db: &mut PgConnection, commit: &Commit) {
    const INSERT: &str = "insert into requests (id, fingerprint, command_id) values ($1, '', $1) on conflict do nothing";
    for (_, event) in &commit.events {
        if let Event::Command(command) = event
            && let Some(id) = command.request
        {
            query(INSERT).bind(id.to_string()).execute(&mut *db).await.unwrap();
        }
    }
}

async fn replay_commit(writer: &mut Writer, commit: &Commit, step_size: usize, place: &str) {
    fn borrowed(events: &[(RunId, Event)]) -> Vec<(RunId, &Event)> {
        events.iter().map(|(run, event)| (*run, event)).collect()
    }

    let (events, streams) = (borrowed(&commit.events), commit.streams.clone());
    let fetch = Fetch { streams, limits: history::fetch_limits(), except: Vec::new() };
    let mut batch = writer.batch_for(&events, Some(fetch)).await.unwrap();
    let runs = commit.events.iter().chain(&commit.assignments).map(|(run, _)| *run).collect();
    batch.lock(&runs).await.unwrap();
    runs.into_iter().for_each(|run| batch.run(run).unwrap().set_step_size(step_size));
    let applied = apply_events(&mut batch, events, Size::Bounded, clock);
    let mut applied = applied.await.unwrap();
    assert_eq!(applied.runs, commit.applied, "{place}");
    let candidates =
        history::candidates(&mut batch, &commit.streams, &commit.workers).await.unwrap();
    assert_same(&candidates, &commit.candidates, place);
    let assigned = apply_events(&mut batch, borrowed(&commit.assignments), Size::Unbounded, clock);
    applied.changes.extend(assigned.await.unwrap().changes);
    assert_same(&history::describe(&applied.changes), &commit.changes, place);
    batch.commit(Vec::new(), &[]).await.unwrap();
}

#[track_caller]
fn assert_same(postgres: &[String], model: &[String], place: &str) {
    let only = |these: &[String], others: &[String]| {
        Vec::from_iter(these.iter().filter(|it| !others.contains(it)).cloned()).join("\n")
    };
    let (extra, missing) = (only(postgres, model), only(model, postgres));
    assert!(
        postgres == model,
        "{place}\nonly PostgreSQL has:\n{extra}\nonly the model has:\n{missing}"
    );
}

#[test]
fn the_store_agrees_with_the_model() {
    assert_agreement(0..3);
}

#[test]
fn the_store_agrees_with_the_model_on_a_run_that_changes_its_version() {
    let moves = |step: &history::Step| matches!(&step.action, Action::Commit(it) if it.changes.iter().any(|it| it.contains("Amended")));
    let seed = (3..).find(|&seed| History::of(seed).steps.iter().any(moves)).unwrap();
    assert_agreement(seed..seed + 1);
}

#[test]
fn the_store_agrees_with_the_model_on_a_sensor() {
    let tries_again = |step: &history::Step| match &step.action {
        Action::Commit(commit) => commit.changes.iter().any(|it| it.contains("tries: 2")),
        Action::Patrol(_) => false,
    };
    let is_short_with_tries =
        |it: History| it.steps.len() < 300 && it.steps.iter().any(tries_again);
    let seed = (3..).find(|&seed| is_short_with_tries(History::of(seed))).unwrap();
    assert_agreement(seed..seed + 1);
}

/// Replays the first short history whose commits have all of these words.
fn assert_agreement_on(words: &[&str]) {
    let has = |history: &History, words: &str| {
        history.steps.iter().any(|step| match &step.action {
            Action::Commit(it) => {
                it.changes.iter().chain(&it.candidates).any(|it| it.contains(words))
            }
            Action::Patrol(_) => false,
        })
    };
    let has_all = |it: History| it.steps.len() < 300 && words.iter().all(|words| has(&it, words));
    let seed = (3..).find(|&seed| has_all(History::of(seed))).unwrap();
    assert_agreement(seed..seed + 1);
}

#[test]
fn the_store_agrees_with_the_model_on_a_stop_in_steps_and_on_two_namespaces() {
    assert_agreement_on(&["purpose: Stop", r#"namespace: "other", slots"#]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn the_store_agrees_with_the_model_on_resets_in_steps() {
        assert_agreement_on(&["ResetRange"]);
    }

    #[test]
    #[ignore = "slow"]
    fn the_store_agrees_with_the_model_on_a_run_that_takes_current_variables() {
        let refreshes = |step: &history::Step| match &step.action {
            Action::Commit(commit) => {
                commit.changes.iter().any(|it| it.contains("VariableChanged"))
            }
            Action::Patrol(_) => false,
        };
        let is_short_with_one =
            |it: History| it.steps.len() < 300 && it.steps.iter().any(refreshes);
        let seed = (3..).find(|&seed| is_short_with_one(History::of(seed))).unwrap();
        assert_agreement(seed..seed + 1);
    }

    #[test]
    #[ignore = "slow"]
    fn the_store_agrees_with_the_model_on_many_seeds() {
        assert_agreement(3..30);
    }
}
