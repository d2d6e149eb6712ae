//! How each event changes an attempt's stored facts.

use std::time::Duration;

use super::process::{HostFence, growing_pause};
use super::{
    APP_ID_OUTPUT, Answer, Application, Attempt, Cause, Context, Ending, Event, Inquiry, Process,
    Sweep, Trouble, Visits,
};
use crate::history::Kind;
use crate::id::Incarnation;
use crate::worker::Departure;
use crate::workflow::OnWorkerLoss;

const LONGEST_PAUSE_WHILE_REACHABLE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE_WHILE_UNREACHABLE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE_BETWEEN_SWEEPS: Duration = Duration::from_secs(60);

impl Attempt {
    pub(super) fn record(&mut self, event: Event, cx: &mut Context) {
        match event {
            Event::Declared { capabilities, is_unrepeatable } => {
                if self.process.holder().is_some() && self.capabilities.is_none() {
                    (self.capabilities, self.is_unrepeatable) =
                        (Some(capabilities), is_unrepeatable);
                }
            }
            Event::ProcessEnded { ending, log_size } => {
                self.log_size.get_or_insert(log_size);
                self.process_ended(ending, cx);
            }
            Event::LastOutput(output) => self.note_last_line(&output),
            Event::Checkpoint(checkpoint) => self.note_checkpoint(checkpoint),
            Event::FenceTrouble(reason) => {
                if !self.process.has_ended() {
                    Trouble::record(&mut self.fence_trouble, reason, cx.now);
                }
            }
            Event::TriesEnded(outcome) => {
                if self.awaits_next_try() {
                    (self.outcome, self.ended_at) = (Some(outcome), Some(cx.now));
                }
            }
            Event::ProcessRunning => {
                self.process_outlived_app |= matches!(self.application, Application::Ended { .. });
                if let Process::Orphaned { visits, .. } = &mut self.process {
                    visits.due = cx.now + visits.pause(cx.now, LONGEST_PAUSE_WHILE_REACHABLE);
                    (visits.trouble, visits.give_up_at, visits.out_of_reach) = (None, None, false);
                }
            }
            Event::HostUnreachable(reason) => self.host_unreachable(reason, cx),
            Event::HostOff => {
                if let Process::Fencing { .. } = self.process {
                    self.process_ended(Ending::HostOff, cx);
                }
            }
            Event::HostBack(by) => {
                self.hand_upload_to(by, cx);
                if let Process::Orphaned { .. } = self.process {
                    self.process = Process::Held { by, reattached: true };
                    let message =
                        format!("worker {} is back, and holds its process again", self.host_name);
                    cx.tell(Kind::Reattached, message);
                }
            }
            Event::HostDeclaredDead => {
                self.give_up_on_dead_host(cx);
                // A confirmed kill is better than an operator's word, so try once more to fence the
                // process.
                self.process.fence_orphan(cx.now);
                if self.process.visits().is_some_and(|visits| visits.trouble.is_some()) {
                    self.process_ended(Ending::Unconfirmed, cx);
                }
            }
            Event::HolderGone { incarnation, departure } => {
                self.holder_gone(incarnation, departure, cx);
            }
            Event::HandOver(incarnation) => {
                if self.can_be_handed_over()
                    && let Some(name) = self.drop_watcher(incarnation, cx)
                {
                    let message =
                        format!("worker {name} is draining, and lets go of the application");
                    cx.tell(Kind::HandedOver, message);
                }
            }
            Event::WatcherAssigned(holder) => {
                if self.needs_watcher() {
                    self.watcher = Some(holder);
                }
            }
            Event::Answered { epoch, answer } => {
                if epoch == self.epoch {
                    self.answered(answer, cx);
                }
            }
            Event::Stop(cause) => {
                // A timeout does not end an upload, so it must not hide a cancel that would.
                let ends_upload = cause == Cause::Cancel && self.is_uploading();
                if self.outcome.is_none() && (self.stop.is_none() || ends_upload) {
                    (self.stop, self.since) = (Some(cause), cx.now);
                }
            }
            Event::RequestSavepoint { id, stop } => self.request_savepoint(id, stop, cx),
            Event::ProcessReplied { id, reply } => {
                if self.savepoint_order().is_some_and(|order| order.id == id) {
                    self.savepoint_replied(reply, cx);
                }
            }
            Event::Upload(news) => self.record_upload_news(news, cx.now),
            Event::StorageTrouble(reason) => self.record_storage_trouble(reason, cx.now),
            Event::Wake => {}
        }
    }

    fn process_ended(&mut self, ending: Ending, cx: &mut Context) {
        if self.process.has_ended() {
            return;
        }
        if let Some((kind, message)) = self.history_entry_for(&ending) {
            cx.tell(kind, message);
        }
        if let (Ending::Exited(exit), false) = (&ending, self.one_app_id_per_task()) {
            self.exited_after(exit.signalled.clone(), cx);
        }
        let holder = self.process.holder();
        (self.process, self.fence_trouble) = (Process::Ended(ending), None);
        self.begin_upload(holder, cx.now);
        let awaits_id = self.one_app_id_per_task() && self.application == Application::Unseen;
        if awaits_id && let Some(id) = self.process.exit().and_then(|it| it.output(APP_ID_OUTPUT)) {
            self.found(id.to_owned(), cx);
        }
        // The engine's answer is not final if the process could still submit when it was given.
        if let Some(Inquiry::FindLast | Inquiry::Sweep) = self.inquiry {
            self.inquiry = None;
        }
        if let Sweep::Again { .. } = self.sweep {
            self.sweep = Sweep::Owed;
        }
    }

    /// The history entry for an ending. An ordinary exit needs none.
    fn history_entry_for(&self, ending: &Ending) -> Option<(Kind, String)> {
        let (host, number) = (&self.host_name, self.number);
        let fencing = matches!(self.process, Process::Fencing { .. });
        let fate = match ending {
            Ending::Unconfirmed => {
                let message = format!("attempt {number} on {host} is taken for dead, unseen");
                return Some((Kind::UnconfirmedKill, message));
            }
            Ending::Vanished => "its process is gone, and left no exit record".to_owned(),
            Ending::HostOff => "the fence command has switched the host off".to_owned(),
            Ending::Killed => "its whole process tree was killed".to_owned(),
            _ if !fencing => return None,
            Ending::Exited(exit) if exit.stopped => "its process had been stopped".to_owned(),
            Ending::Exited(exit) => format!("its process had already ended: it {}", exit.status),
            Ending::NeverStarted | Ending::Rejected(_) => {
                "it had not started, and never will".to_owned()
            }
        };
        Some((Kind::Fenced, format!("attempt {number} was fenced on {host}: {fate}")))
    }

    fn host_unreachable(&mut self, reason: String, cx: &mut Context) {
        let wants_host_fence = self.wants_host_fence();
        let Some(visits) = self.process.visits().or(self.upload_visits()) else { return };
        if visits.trouble.is_none() && self.outcome.is_none() {
            let message =
                format!("the host of worker {} cannot be reached: {reason}", self.host_name);
            cx.tell(Kind::HostUnreachable, message);
        }
        let visits =
            if self.is_uploading() { self.upload_visits_mut() } else { self.process.visits_mut() };
        let Some(visits) = visits else { return };
        Trouble::record(&mut visits.trouble, reason, cx.now);
        let give_up_at = *visits.give_up_at.get_or_insert(cx.now + cx.fence_timeout);
        visits.out_of_reach |= cx.now >= give_up_at;
        visits.due = cx.now + visits.pause(cx.now, LONGEST_PAUSE_WHILE_UNREACHABLE);
        if visits.host_fence == HostFence::Asked {
            visits.host_fence = HostFence::Failed;
        }
        if !visits.out_of_reach || (wants_host_fence && visits.host_fence == HostFence::NotAsked) {
            visits.due = visits.due.min(give_up_at.max(cx.now));
        }
    }

    fn holder_gone(&mut self, incarnation: Incarnation, departure: Departure, cx: &mut Context) {
        let was_inquiring = self.inquiry.is_some();
        let mut gone = self.drop_watcher(incarnation, cx).filter(|_| was_inquiring);
        if self.process.holder() == Some(incarnation) {
            gone = Some(self.host_name.clone());
            self.was_orphaned = true;
            let visits = Visits { since: cx.now, due: cx.now, ..Visits::default() };
            let may_come_back = departure == Departure::Detached
                || cx.task.on_worker_loss == OnWorkerLoss::Reattach;
            self.process = if self.capabilities.is_none() {
                Process::Ended(Ending::NeverStarted)
            } else if self.one_app_id_per_task() {
                let until = (departure == Departure::Detached).then(|| cx.now + cx.fence_timeout);
                Process::Orphaned { visits, until }
            } else if may_come_back {
                Process::Orphaned { visits, until: Some(cx.now + cx.fence_timeout) }
            } else if let Some(deadline) =
                self.awaited_savepoint().filter(|it| it.stop).and_then(|it| it.deadline)
            {
                // The process may be taking a savepoint, and would then exit by itself.
                Process::Orphaned { visits, until: Some(deadline.min(cx.now + cx.fence_timeout)) }
            } else {
                Process::Fencing { visits }
            };
        }
        if self.drop_uploader(incarnation, cx.now) {
            gone = Some(self.host_name.clone());
        }
        if let Some(name) = gone.filter(|_| self.outcome.is_none()) {
            cx.tell(Kind::WorkerLost, format!("worker {name} {departure}"));
        }
    }

    /// Returns the watcher's name, if it was this incarnation.
    fn drop_watcher(&mut self, incarnation: Incarnation, cx: &Context) -> Option<String> {
        let watcher = self.watcher.take_if(|watcher| watcher.incarnation == incarnation)?;
        self.awaits_adoption = true;
        self.next_epoch(cx.now);
        Some(watcher.name)
    }

    fn answered(&mut self, answer: Answer, cx: &mut Context) {
        use Inquiry::{Cancel, Find, FindLast, FindOnce, Savepoint, Watch};

        let Some(inquiry) = self.inquiry.clone() else { return };
        let trouble = self.engine_trouble.take();
        match (inquiry, answer) {
            (_, Answer::Trouble(reason)) => {
                self.engine_trouble = trouble;
                Trouble::record(&mut self.engine_trouble, reason, cx.now);
            }
            (_, Answer::Progress { url, remark }) => {
                (self.app_url, self.app_remark) = (url.or(self.app_url.take()), remark);
            }
            (_, Answer::AwaitsProcess) => {
                let answers = self.process.visits().is_none_or(|visits| visits.trouble.is_none());
                self.process_outlived_app |= answers && !self.process.has_ended();
            }
            (Savepoint(..), Answer::Savepoint(reply)) => self.savepoint_replied(reply, cx),
            (Find | FindOnce | FindLast, Answer::Found(id)) => self.found(id, cx),
            (FindLast, Answer::CannotFind) => {
                (self.application, self.sweep) = (Application::Untraceable, Sweep::Done);
            }
            (FindOnce, Answer::NoneFound | Answer::CannotFind) => self.process.fence_orphan(cx.now),
            (FindLast, Answer::NoneFound) => {
                self.application = Application::Absent;
                self.swept(cx);
            }
            (Watch(id) | Cancel(id), Answer::Ended { ending, diagnostics, url, outputs }) => {
                self.application = Application::Ended { id, ending, diagnostics };
                (self.app_remark, self.app_outputs) = (None, outputs);
                self.process_outlived_app |= self.process.holder().is_some();
                self.app_url = url.or(self.app_url.take());
                // An orphaned process is about to end too, so probe it soon.
                if let Process::Orphaned { visits, .. } = &mut self.process {
                    (visits.since, visits.due) = (cx.now, cx.now);
                }
            }
            (Inquiry::Sweep, Answer::Swept(cancelled)) => {
                if !cancelled.is_empty() {
                    let (ids, number) = (cancelled.join(", "), self.number);
                    let message = format!("cancelled what attempt {number} left running: {ids}");
                    cx.tell(Kind::Swept, message);
                }
                self.swept(cx);
            }
            // The ID will come with the submitter's exit.
            (_, Answer::CannotFind) => {}
            // No worker gives these answers to these inquiries.
            (_, Answer::Found(_) | Answer::NoneFound | Answer::Ended { .. }) => {}
            (_, Answer::Swept(_) | Answer::Savepoint(_)) => {}
        }
    }

    fn found(&mut self, id: String, cx: &mut Context) {
        cx.tell(Kind::Submitted, format!("attempt {} is application {id}", self.number));
        self.application = Application::Live { id };
    }

    fn swept(&mut self, cx: &Context) {
        let ended_at = self.ended_at.unwrap_or(cx.now);
        let expects_late_submit = (cx.is_superseded && self.ended_at.is_some())
            || (self.may_have_submit_in_flight(cx) && cx.now < ended_at + cx.fence_timeout);
        let fencing_since = self.process.visits().map(|visits| visits.since);
        self.sweep = match expects_late_submit.then_some(ended_at).or(fencing_since) {
            Some(since) => Sweep::Again {
                at: cx.now + growing_pause(since, cx.now, LONGEST_PAUSE_BETWEEN_SWEEPS),
            },
            None => Sweep::Done,
        };
    }

    /// Whether the process may have ended with a submit on its way, which only a search can catch.
    /// The search is not needed if the next attempt inherits the key: the engine then refuses one
    /// of the two submits.
    fn may_have_submit_in_flight(&self, cx: &Context) -> bool {
        let was_cut_short = match &self.process {
            Process::Ended(Ending::NeverStarted | Ending::Rejected(_)) => false,
            // A submitter also fails by itself when the engine is slow to answer.
            Process::Ended(Ending::Exited(exit)) => exit.stopped || self.one_app_id_per_task(),
            _ => true,
        };
        let has_next_attempt = match self.stop {
            Some(Cause::Cancel) => false,
            None if self.own_exit().is_none() => true,
            // Once the attempt has ended, its own failure is among those counted.
            _ => self.outcome.is_none() && cx.failures < cx.task.retries,
        };
        was_cut_short
            && self.application.id().is_none()
            && !(self.features.refuses_duplicates && has_next_attempt)
    }
}
