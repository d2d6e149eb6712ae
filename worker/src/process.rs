//! The part of a runner that looks after the local process and its folder.

use std::convert::Infallible;
use std::time::Duration;

use remora_core::attempt::TRY_VARIABLE;
use remora_plugin_sdk::Rejected;
use remora_proto::process_ended::Ending;
use remora_proto::report::Fact;
use remora_proto::{self as proto, ProcessOrder, exit, receipt};
use remora_supervisor::{self as supervisor, Folder, News, Supervisor, TakenSavepoint};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::logs::{Log, Writer};
use crate::runner::{ReceivedOrders, Runner};
use crate::{Backoff, artifacts, blocking, capabilities, launch, savepoint_signal};

/// An exit that no master has acknowledged after this long is synced to disk, so that it survives a
/// power cut.
const SYNC_AFTER: Duration = Duration::from_millis(500);

/// A fence reads every process on the host. Hundreds at once would starve the worker's link.
pub const FENCES_AT_ONCE: usize = 8;

/// Returns once the attempt is released and its folder is gone.
pub async fn follow(runner: &Runner) {
    let Ok(folder) = runner.worker.config.data_dir.folder(&runner.attempt) else {
        return runner.until(ReceivedOrders::is_release).await;
    };
    let log = Log::new(runner, &folder);
    let mut process = LocalProcess {
        runner,
        folder: &folder,
        log: &log,
        starting: None,
        supervisor: None,
        ending: None,
        unkept_ticket: None,
        has_room: false,
    };
    tokio::select! {
        () = process.follow_orders() => {}
        never = log.ship_as_written() => match never {},
        never = runner.report_storage_trouble() => match never {},
        never = savepoint_signal::follow(runner, &folder) => match never {},
    }
    if process.ending.is_none() && folder.path().exists() {
        process.ending = Some(process.fence().await);
    }
    let ended = |ending| proto::ProcessEnded { ending: Some(ending), ..Default::default() };
    let mut receipt = process.ending.take().map(ended).map(receipt::Kind::Ended);
    if !log.is_shipped() {
        // Shipping may have to wait for a master, which may be waiting for the receipt.
        runner.keep_receipt(receipt.take()).await;
        log.ship_rest().await;
    }
    let folder = folder.clone();
    let clean_up = move |runner: &Runner| {
        receipt.into_iter().for_each(|it| runner.write_receipt(it));
        if let Err(error) = runner.worker.config.data_dir.trash().discard(&folder) {
            runner.warn("cannot remove the attempt's folder", error);
        }
    };
    blocking(runner, clean_up).await;
    runner.worker.note_activity();
}

struct LocalProcess<'a> {
    runner: &'a Runner,
    folder: &'a Folder,
    log: &'a Log<'a>,
    starting: Option<launch::Starting>,
    supervisor: Option<AsyncFd<Supervisor>>,
    ending: Option<Ending>,
    /// The receipt for an order to run. The start writes it, on the thread that it needs anyway.
    unkept_ticket: Option<receipt::Kind>,
    /// The supervisor has found room on the disk after the task.
    has_room: bool,
}

impl LocalProcess<'_> {
    async fn follow_orders(&mut self) {
        let runner = self.runner;
        loop {
            _ = self.finish_starting().await;
            runner.keep_receipt(self.unkept_ticket.take()).await;
            let received = runner.latest();
            if received.is_release() {
                return;
            }
            let order = received.orders.process();
            let ticket = Some(&received.orders.ticket).filter(|ticket| !ticket.is_empty());
            self.unkept_ticket = ticket.cloned().map(receipt::Kind::Ticket);
            if order != ProcessOrder::Run {
                runner.keep_receipt(self.unkept_ticket.take()).await;
            }
            tokio::select! {
                biased;
                () = runner.until(|new| new.orders.process() != order || new.is_release()) => {}
                never = self.carry_out(order, received.orders.task.as_ref()) => match never {},
            }
        }
    }

    async fn carry_out(&mut self, order: ProcessOrder, task: Option<&proto::Task>) -> Infallible {
        let ending = match (order, task, self.ending.clone()) {
            (ProcessOrder::None | ProcessOrder::Keep, ..) | (_, None, _) => {
                std::future::pending().await
            }
            (ProcessOrder::Upload, Some(task), _) => {
                return artifacts::upload(self.runner, self.folder, &task.artifacts).await;
            }
            (_, _, Some(ending)) => ending,
            (ProcessOrder::Declare, Some(task), _) => {
                let declaring = async {
                    let (plugin, attempt) = self.runner.plugin(task)?;
                    let unrepeatable = plugin.is_unrepeatable(&attempt)?;
                    let declared = plugin.capabilities(&attempt).await.map(capabilities);
                    declared.map(|it| proto::Capabilities { unrepeatable, ..it })
                };
                match declaring.await.map(Fact::Declared) {
                    Ok(declared) => return self.runner.repeat_report(declared).await,
                    Err(error) => Ending::Rejected(error.to_string()),
                }
            }
            (ProcessOrder::Run, Some(task), _) => self.run(task).await,
            (ProcessOrder::Attach, ..) => self.wait().await,
            (ProcessOrder::Stop, Some(task), _) => {
                self.stop(Duration::from_millis(task.kill_grace_ms)).await
            }
            (ProcessOrder::Fence, ..) => self.fence().await,
        };
        self.ending = Some(ending.clone());
        self.log.set_writer(Writer::Gone);
        self.runner.keep_receipt(self.unkept_ticket.take()).await;
        self.report(ending).await
    }

    async fn run(&mut self, task: &proto::Task) -> Ending {
        let started = async {
            let starting = launch::begin(self.runner, self.folder, task, &mut self.unkept_ticket);
            self.starting = Some(starting.await?);
            self.finish_starting().await
        };
        match started.await {
            Ok(()) => self.wait().await,
            // "Rejected" promises that nothing ran, so make sure.
            Err(Rejected(reason)) => match self.fence().await {
                Ending::NeverStarted(_) => Ending::Rejected(reason),
                other => other,
            },
        }
    }

    /// Waits for a start that is under way. This comes before any other step, or a slow start could
    /// finish after the folder and its tombstone were removed.
    async fn finish_starting(&mut self) -> Result<(), Rejected> {
        let Some(starting) = &mut self.starting else { return Ok(()) };
        let started = starting.await.unwrap_or_else(|panic| Err(Rejected(panic.to_string())));
        self.starting = None;
        if let Some(supervisor) = started? {
            self.supervisor = register(supervisor);
        }
        Ok(())
    }

    async fn stop(&mut self, grace: Duration) -> Ending {
        if let Err(error) = blocking(self.folder, move |folder| folder.stop(grace)).await {
            self.runner.warn("cannot ask the task to stop, so it is killed", error);
            return self.fence().await;
        }
        // The supervisor enforces the grace. This timeout only covers a supervisor that is frozen.
        let frozen = grace + Duration::from_secs(15);
        match tokio::time::timeout(frozen, self.wait()).await {
            Ok(ending) => ending,
            Err(_) => self.fence().await,
        }
    }

    /// Waits for the supervisor to finish. If it leaves no exit record, its tree may still run, and
    /// is fenced.
    async fn wait(&mut self) -> Ending {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        while self.supervisor.is_none() {
            match blocking(self.folder, Folder::attach).await {
                Ok(None) => break,
                Ok(Some(supervisor)) => self.supervisor = register(supervisor),
                Err(error) => self.runner.warn("cannot attach to the task's supervisor yet", error),
            }
            if self.supervisor.is_none() {
                backoff.pause().await;
            }
        }
        let has_started = self.supervisor.is_some();
        if let Some(ending) = self.hear_supervisor_out().await {
            return to_proto(ending);
        }
        match blocking(self.folder, Folder::probe).await {
            Ok(Some(ending)) => to_proto(ending),
            Ok(None) | Err(_) => match self.fence().await {
                // Somebody has deleted the folder, and the record of the start with it.
                Ending::NeverStarted(_) if has_started => Ending::Vanished(proto::Empty {}),
                ending => ending,
            },
        }
    }

    /// Waits until the supervisor has sent the ending, or has ended without.
    async fn hear_supervisor_out(&mut self) -> Option<supervisor::Ending> {
        let supervisor = self.supervisor.as_mut()?;
        let _listening = supervisor.get_ref().announces_output().then(|| self.log.listen());
        let summary = loop {
            let Ok(mut readable) = supervisor.readable_mut().await else { break None };
            match readable.get_inner_mut().news() {
                None => readable.clear_ready(),
                Some(News::Printed) => self.log.set_writer(Writer::Announcing),
                Some(News::Finished(summary)) => break Some(summary),
                Some(News::Gone) => break None,
            }
        };
        self.runner.worker.fork_server.take_back(self.supervisor.take()?.into_inner());
        self.runner.worker.note_activity();
        let summary = summary?;
        self.has_room = summary.has_room;
        self.log.set_end(summary.log);
        Some(summary.ending)
    }

    /// Returns only once the tree is gone. Meanwhile the masters see an unconfirmed fence.
    async fn fence(&mut self) -> Ending {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
        loop {
            let fenced = {
                let _permit = self.runner.worker.fences.acquire().await;
                blocking(self.folder, Folder::fence).await
            };
            match fenced {
                Ok(ending) => {
                    self.supervisor = None;
                    return to_proto(ending);
                }
                Err(error) => {
                    self.runner.warn("cannot kill the task's processes yet", &error);
                    let trouble = Fact::FenceTrouble(error.to_string());
                    tokio::select! {
                        biased;
                        never = self.runner.repeat_report(trouble) => match never {},
                        () = backoff.pause() => {}
                    }
                }
            }
        }
    }

    async fn report(&self, ending: Ending) -> Infallible {
        // Even a task that succeeded may have filled the disk.
        if !self.has_room {
            self.runner.worker.check_disk().await;
        }
        let (log_size, log_tail) = self.log.tail().await;
        let mut savepoint = None;
        if !matches!(ending, Ending::Exited(_)) {
            let last = blocking(self.folder, Folder::last_savepoint).await;
            savepoint = last.map(|TakenSavepoint { id, location }| proto::ProcessReplied {
                id,
                reply: Some(Ok(location).into()),
            });
        }
        let is_sensor = (self.runner.latest().orders.task.as_ref())
            .is_some_and(|task| task.env.contains_key(TRY_VARIABLE));
        let last_output = match &ending {
            Ending::Exited(exit) if is_sensor && exit.status == Some(exit::Status::Code(1)) => {
                self.log.last_output(log_size).await
            }
            _ => None,
        };
        let mut checkpoint = None;
        if !matches!(&ending, Ending::Exited(exit) if has_succeeded(exit)) {
            checkpoint = blocking(self.folder, Folder::checkpoint).await;
        }
        let ending = Some(ending);
        let fact = Fact::ProcessEnded(proto::ProcessEnded {
            ending,
            last_output,
            log_size,
            log_tail,
            savepoint,
            checkpoint,
        });
        let sync = async {
            tokio::time::sleep(SYNC_AFTER).await;
            if let Err(error) = blocking(self.folder, Folder::sync).await {
                self.runner.warn("cannot sync the task's exit record to disk", error);
            }
        };
        tokio::join!(self.runner.repeat_report(fact), sync).0
    }
}

fn has_succeeded(exit: &proto::Exit) -> bool {
    exit.status == Some(exit::Status::Code(0)) && !exit.stopped
}

fn to_proto(ending: supervisor::Ending) -> Ending {
    let supervisor::Exit { status, stopped, outputs, signalled, .. } = match ending {
        supervisor::Ending::NeverStarted => return Ending::NeverStarted(proto::Empty {}),
        supervisor::Ending::Killed => return Ending::Killed(proto::Empty {}),
        supervisor::Ending::Vanished => return Ending::Vanished(proto::Empty {}),
        supervisor::Ending::Exited(exit) => exit,
    };
    let status = match status {
        supervisor::Status::Code(code) => exit::Status::Code(code),
        supervisor::Status::Signal(signal) => exit::Status::Signal(signal),
        supervisor::Status::Aborted(reason) => exit::Status::Aborted(reason),
        supervisor::Status::NotLaunched(reason) => return Ending::Rejected(reason),
    };
    let signalled = signalled.map(|supervisor::Signalled { order, reply }| proto::Signalled {
        stop: order.stop.is_some(),
        reply: reply.map(Into::into),
    });
    Ending::Exited(proto::Exit { status: Some(status), stopped, outputs, signalled })
}

#[expect(unsafe_code)]
fn register(supervisor: Supervisor) -> Option<AsyncFd<Supervisor>> {
    // SAFETY: a `Supervisor` owns one descriptor, which stays open until it is dropped.
    unsafe { AsyncFd::register_with_interest(supervisor, Interest::READABLE) }.ok()
}
