//! Converting between `core` and what crosses the network: protobuf, and hosts' replies over SSH.

use std::time::Duration;

use chrono::SecondsFormat;
use remora_core::attempt::{
    self, Answer, AppEnding, Capabilities, Ending, Exit, ExitStatus, Features, Inquiry, Orders,
    ProcessOrder, SavepointOrder, SavepointReply, Signalled,
};
use remora_core::id::{AttemptId, StreamId};
use remora_core::log::Chunk;
use remora_core::secret::Resolved;
use remora_core::secret::sealed::{Cipher, Opener, seal_marked};
use remora_core::worker::{Feature, Holder, Offer};
use remora_core::workflow::{BackgroundWork, Outputs, SavepointSignal, param_env, parse_outputs};
use remora_proto::{self as proto, Empty};
use remora_store::{AttemptSnapshot, Registration, Ssh};
use remora_supervisor as supervisor;

use crate::ssh::HostKey;

/// Engines explain themselves with whole stack traces.
const TEXT_LIMIT_CHARS: usize = 2000;

/// Text from a worker or a host, short, and without the one character that PostgreSQL refuses.
pub fn storable(text: &str) -> String {
    text.trim().chars().filter(|&c| c != '\0').take(TEXT_LIMIT_CHARS).collect()
}

pub fn registration(
    sent: proto::Registration,
    stream: StreamId,
    lease: Duration,
) -> Result<Registration, String> {
    if sent.protocol != proto::PROTOCOL {
        let older = if sent.protocol > proto::PROTOCOL { "masters" } else { "worker" };
        return Err(format!(
            "worker {} (Remora {}) speaks protocol {}, and this master (Remora {}) speaks {}: \
             upgrade the {older}",
            sent.name,
            sent.version,
            sent.protocol,
            env!("CARGO_PKG_VERSION"),
            proto::PROTOCOL,
        ));
    }
    let (labels, users) = (sent.labels.into_iter().collect(), sent.users.into_iter().collect());
    let mut offer = Offer { slots: sent.slots, labels, users, ..Offer::default() };
    offer.supports = sent.features.iter().filter_map(|name| Feature::named(name)).collect();
    for &feature in Feature::ALL.iter().filter(|feature| !offer.supports.contains(feature)) {
        let given = sent.missing_features.get(&remora_core::word(&feature));
        offer.lacks.insert(feature, storable(given.map_or(Feature::TOO_OLD, String::as_str)));
    }
    let mut plugins = Vec::new();
    for plugin in sent.plugins {
        let proto::Plugin { name, schemas, savepoints, refuses_duplicates, .. } = plugin;
        let schemas = schemas.map(|json| serde_json::from_str(&json)).transpose();
        plugins.extend(schemas.map_err(|error| format!("the schemas of plugin {name}: {error}"))?);
        for (sent, known) in [
            (plugin.capabilities, &mut offer.fixed_capabilities),
            (plugin.capabilities_of_tries, &mut offer.capabilities_of_tries),
        ] {
            let Some(sent) = sent else { continue };
            let fixed = capabilities(sent)
                .ok_or(format!("the capabilities of plugin {name} contradict each other"))?;
            known.insert(name.clone(), fixed);
        }
        let features = Features { savepoints, refuses_duplicates };
        if features != Features::default() {
            offer.features.insert(name.clone(), features);
        }
        offer.plugins.insert(name);
    }
    let holder = Holder {
        worker: sent.id.parse().map_err(|error| format!("{error}"))?,
        name: sent.name,
        incarnation: sent.incarnation.parse().map_err(|error| format!("{error}"))?,
    };
    Ok(Registration {
        holder,
        stream,
        offer,
        plugins,
        version: sent.version,
        ssh: sent.ssh.map(ssh).transpose()?,
        leaving: sent.leaving,
        disk_full: sent.disk_full,
        lease_ms: lease.as_millis() as u64,
    })
}

fn ssh(sent: proto::Ssh) -> Result<Ssh, String> {
    let proto::Ssh { user, host, port, host_keys, binary, data_dir } = sent;
    if host_keys.is_empty() || host_keys.iter().any(|line| HostKey::parse(line).is_none()) {
        return Err("an SSH host key is missing, or is not the line of a .pub file".to_owned());
    }
    let port = port.try_into().map_err(|_| format!("{port} is not a port"))?;
    Ok(Ssh { user, host, port, host_keys, binary, data_dir })
}

fn capabilities(sent: proto::Capabilities) -> Option<Capabilities> {
    match (sent.one_app_id_per_task, sent.exit_after_submit, sent.process_is_driver) {
        (false, false, false) => Some(Capabilities::None),
        (true, true, false) => Some(Capabilities::Submitter),
        (true, false, false) => Some(Capabilities::Follower),
        (true, false, true) => Some(Capabilities::Driver),
        _ => None,
    }
}

/// An event, and the log that came with it.
pub type Reported = (attempt::Event, Option<Chunk>);

/// What a report tells, in order. `None` if it makes no sense.
pub fn report(fact: proto::report::Fact, cipher: &dyn Cipher) -> Option<Vec<Reported>> {
    use proto::report::Fact;

    let event = match fact {
        Fact::Declared(sent) => attempt::Event::Declared {
            capabilities: capabilities(sent)?,
            is_unrepeatable: sent.unrepeatable,
        },
        Fact::ProcessEnded(ended) => {
            let proto::ProcessEnded {
                last_output,
                ending: sent,
                log_size,
                log_tail: data,
                savepoint,
                checkpoint,
            } = ended;
            let offset = log_size.checked_sub(data.len() as u64)?;
            let tail = (!data.is_empty()).then_some(Chunk { offset, data });
            let ended = attempt::Event::ProcessEnded { ending: ending(sent?, cipher)?, log_size };
            let saved = savepoint.and_then(process_replied).map(|event| (event, None));
            let printed = last_output.map(|output| (attempt::Event::LastOutput(output), None));
            let left = checkpoint.map(|text| (attempt::Event::Checkpoint(text), None));
            let before = [saved, printed, left].into_iter().flatten();
            return Some(before.chain([(ended, tail)]).collect());
        }
        Fact::Answer(proto::Answer { epoch, kind }) => {
            attempt::Event::Answered { epoch, answer: answer(kind?, cipher)? }
        }
        Fact::ProcessReplied(sent) => process_replied(sent)?,
        Fact::FenceTrouble(reason) => attempt::Event::FenceTrouble(storable(&reason)),
        Fact::StorageTrouble(sent) => {
            attempt::Event::StorageTrouble(sent.reason.as_deref().map(storable))
        }
    };
    Some(vec![(event, None)])
}

pub fn process_replied(
    proto::ProcessReplied { id, reply }: proto::ProcessReplied,
) -> Option<attempt::Event> {
    Some(attempt::Event::ProcessReplied { id: id.parse().ok()?, reply: savepoint_reply(reply?)? })
}

pub fn ending(sent: proto::process_ended::Ending, cipher: &dyn Cipher) -> Option<Ending> {
    use proto::process_ended::Ending as Sent;

    Some(match sent {
        Sent::Exited(proto::Exit { status, stopped, outputs, signalled }) => {
            let status = match status? {
                proto::exit::Status::Code(code) => ExitStatus::Code(code),
                proto::exit::Status::Signal(signal) => ExitStatus::Signal(signal),
                proto::exit::Status::Aborted(reason) => ExitStatus::Aborted(storable(&reason)),
            };
            let signalled = signalled.map(|proto::Signalled { stop, reply }| Signalled {
                stop,
                reply: reply.and_then(savepoint_reply),
            });
            exited(status, stopped, &outputs, signalled, cipher)
        }
        Sent::Rejected(reason) => Ending::Rejected(storable(&reason)),
        Sent::NeverStarted(_) => Ending::NeverStarted,
        Sent::Killed(_) => Ending::Killed,
        Sent::Vanished(_) => Ending::Vanished,
    })
}

/// An ending that was read from its host over SSH.
pub fn host_ending(ending: supervisor::Ending, cipher: &dyn Cipher) -> Ending {
    let supervisor::Exit { status, stopped, outputs, signalled, .. } = match ending {
        supervisor::Ending::NeverStarted => return Ending::NeverStarted,
        supervisor::Ending::Killed => return Ending::Killed,
        supervisor::Ending::Vanished => return Ending::Vanished,
        supervisor::Ending::Exited(exit) => exit,
    };
    let status = match status {
        supervisor::Status::Code(code) => ExitStatus::Code(code),
        supervisor::Status::Signal(signal) => ExitStatus::Signal(signal),
        supervisor::Status::Aborted(reason) => ExitStatus::Aborted(storable(&reason)),
        supervisor::Status::NotLaunched(reason) => return Ending::Rejected(storable(&reason)),
    };
    let signalled = signalled.map(|supervisor::Signalled { order, reply }| Signalled {
        stop: order.stop.is_some(),
        reply: reply.and_then(|reply| savepoint_reply(reply.into())),
    });
    exited(status, stopped, &outputs, signalled, cipher)
}

fn exited(
    status: ExitStatus,
    stopped: bool,
    outputs: &[u8],
    signalled: Option<Signalled>,
    cipher: &dyn Cipher,
) -> Ending {
    Ending::Exited(Exit { status, stopped, outputs: sealed_outputs(outputs, cipher), signalled })
}

fn sealed_outputs(file: &[u8], cipher: &dyn Cipher) -> Result<Outputs, String> {
    let mut outputs = parse_outputs(file).map_err(|reason| storable(&reason))?;
    outputs.values_mut().for_each(|value| seal_marked(value, cipher));
    Ok(outputs)
}

fn savepoint_reply(sent: proto::SavepointReply) -> Option<SavepointReply> {
    use proto::savepoint_reply::Kind;

    Some(match sent.kind? {
        Kind::Taken(location) => SavepointReply::Taken(storable(&location)),
        Kind::Failed(reason) => SavepointReply::Failed(storable(&reason)),
        Kind::Unclear(_) => SavepointReply::Unclear,
    })
}

fn answer(sent: proto::answer::Kind, cipher: &dyn Cipher) -> Option<Answer> {
    use proto::answer::Kind;

    Some(match sent {
        Kind::Savepoint(reply) => Answer::Savepoint(savepoint_reply(reply)?),
        Kind::Found(id) => Answer::Found(storable(&id)),
        Kind::CannotFind(_) => Answer::CannotFind,
        Kind::NoneFound(_) => Answer::NoneFound,
        Kind::Progress(progress) if progress.awaits_process => Answer::AwaitsProcess,
        Kind::Progress(progress) => Answer::Progress {
            url: progress.url.as_deref().map(storable),
            remark: progress.remark.as_deref().map(storable),
        },
        Kind::Trouble(reason) => Answer::Trouble(storable(&reason)),
        Kind::Ended(ended) => Answer::Ended {
            ending: match ended.ending() {
                proto::AppEnding::Succeeded => AppEnding::Succeeded,
                proto::AppEnding::Failed => AppEnding::Failed,
                proto::AppEnding::Cancelled => AppEnding::Cancelled,
                proto::AppEnding::Forgotten => AppEnding::Forgotten,
            },
            diagnostics: storable(&ended.diagnostics),
            url: ended.url.as_deref().map(storable),
            outputs: ended.outputs.map(|outputs| match outputs {
                proto::app_ended::Outputs::Given(file) => sealed_outputs(&file, cipher),
                proto::app_ended::Outputs::Lost(reason) => Err(storable(&reason)),
            }),
        },
        Kind::Swept(swept) => {
            Answer::Swept(swept.cancelled.iter().map(|id| storable(id)).collect())
        }
    })
}

pub fn orders(
    id: AttemptId,
    orders: Orders,
    snapshot: Option<&AttemptSnapshot>,
    resolved: Option<&Resolved>,
    cipher: &dyn Cipher,
) -> proto::Orders {
    let needs_task =
        orders.inquiry.is_some() || orders.process.is_some_and(|order| order != ProcessOrder::Keep);
    let process = match orders.process {
        None => proto::ProcessOrder::None,
        Some(ProcessOrder::Declare) => proto::ProcessOrder::Declare,
        Some(ProcessOrder::Run) => proto::ProcessOrder::Run,
        Some(ProcessOrder::Attach) => proto::ProcessOrder::Attach,
        Some(ProcessOrder::Stop) => proto::ProcessOrder::Stop,
        Some(ProcessOrder::Fence) => proto::ProcessOrder::Fence,
        Some(ProcessOrder::Upload) => proto::ProcessOrder::Upload,
        Some(ProcessOrder::Keep) => proto::ProcessOrder::Keep,
    };
    let task = snapshot.zip(resolved).filter(|_| needs_task).and_then(task);
    proto::Orders {
        attempt: id.to_string(),
        process: process.into(),
        inquiry: orders.inquiry.map(inquiry),
        task: task.map(|task| opened(task, cipher)),
        log_stored: snapshot.map(|snapshot| snapshot.log_stored),
        signal: orders.signal.map(savepoint_order),
        app_log_at: orders.app_log_at,
        ticket: Vec::new(),
    }
}

fn savepoint_order(
    SavepointOrder { id, stop, is_overdue }: SavepointOrder,
) -> proto::SavepointOrder {
    proto::SavepointOrder { id: id.to_string(), stop, overdue: is_overdue }
}

fn inquiry((inquiry, epoch): (Inquiry, u32)) -> proto::Inquiry {
    use proto::inquiry::Kind;

    let kind = match inquiry {
        Inquiry::Find => Kind::Find(Empty {}),
        Inquiry::FindOnce => Kind::FindOnce(Empty {}),
        Inquiry::FindLast => Kind::FindLast(Empty {}),
        Inquiry::Watch(id) => Kind::Watch(id),
        Inquiry::Savepoint(app_id, order) => {
            Kind::Savepoint(proto::AppSavepoint { app_id, order: Some(savepoint_order(order)) })
        }
        Inquiry::Cancel(id) => Kind::Cancel(id),
        Inquiry::Sweep => Kind::Sweep(Empty {}),
    };
    proto::Inquiry { epoch, kind: Some(kind) }
}

/// Gives a task the secrets that came to it in outputs, and has its worker mask them too.
fn opened(mut task: proto::Task, cipher: &dyn Cipher) -> proto::Task {
    let mut opener = Opener::new(cipher);
    task.env.values_mut().chain([&mut task.settings]).for_each(|text| *text = opener.open(text));
    task.secrets.extend(opener.secrets());
    task.env_fault = task.env_fault.or(opener.check().err());
    task
}

fn task((snapshot, resolved): (&AttemptSnapshot, &Resolved)) -> Option<proto::Task> {
    let AttemptSnapshot { run, attempt, version, filled, .. } = snapshot;
    let Resolved { connection, newer_connection, connection_at_start, env: secret_env, values } =
        resolved;
    let definition = version.workflow.task(&attempt.task)?;
    let inputs = filled.as_ref().unwrap_or(&definition.inputs);
    let own = [
        ("REMORA_RUN_ID", run.id.to_string()),
        ("REMORA_WORKFLOW", version.name.without_trial().to_string()),
        ("REMORA_TASK", attempt.task.clone()),
        ("REMORA_ATTEMPT", attempt.number.to_string()),
        ("REMORA_SCHEDULED_AT", run.scheduled_at.to_rfc3339_opts(SecondsFormat::Secs, true)),
        ("REMORA_SUBMISSION_KEY", attempt.key.to_string()),
    ];
    let mut env = param_env(&run.params);
    env.extend(inputs.env.clone());
    env.extend(secret_env.clone().unwrap_or_default());
    env.extend(own.map(|(name, value)| (name.to_owned(), value)));
    env.extend(definition.output_names_variable());
    env.extend(definition.env_names_variable());
    if definition.poll_every.is_some() {
        env.insert(attempt::TRY_VARIABLE.to_owned(), attempt.try_number().to_string());
    }
    let file = |file: &remora_api_types::File| proto::File {
        path: file.path.clone(),
        digest: file.digest.clone(),
        executable: file.executable,
        folder: file.folder,
        link: file.link.clone(),
        mode: file.mode.map(u32::from),
    };
    Some(proto::Task {
        plugin: definition.uses.clone(),
        key: attempt.submission_key().to_string(),
        title: format!("{}.{}.{}", version.name.without_trial(), attempt.task, run.id),
        settings: serde_json::to_string(&inputs.with).ok()?,
        connection: connection.iter().flatten().next().map(ToString::to_string),
        newer_connection: newer_connection.as_ref().map(ToString::to_string),
        connection_at_start: connection_at_start.as_ref().map(ToString::to_string),
        env: env.into_iter().collect(),
        secrets: values.clone(),
        connection_fault: connection.as_ref().err().cloned(),
        env_fault: secret_env.as_ref().err().cloned(),
        files: version.files.iter().map(file).collect(),
        run_as: definition.run_as.clone(),
        memory_limit_bytes: definition.limits.memory_bytes,
        cpu_limit_millis: definition.limits.cpu_millis,
        artifacts: attempt.publishes.clone(),
        artifact_sources: (definition.artifact_sources.iter())
            .map(|source| serde_json::to_string(source).ok())
            .collect::<Option<_>>()?,
        may_leave_work: definition.background_work == BackgroundWork::Kill,
        kill_grace_ms: definition.kill_grace.as_millis() as u64,
        savepoint: attempt.savepoint.as_ref().or(attempt.restores.as_ref()).cloned(),
        checkpoint: attempt.resumes_from.clone(),
        savepoint_signal: definition.savepoint_signal.map(|signal| match signal {
            SavepointSignal::Usr1 => proto::SavepointSignal::Usr1.into(),
            SavepointSignal::Usr2 => proto::SavepointSignal::Usr2.into(),
        }),
    })
}
