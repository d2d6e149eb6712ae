//! What workers keep for the masters: beats and tickets.
//!
//! Both are signed with a key in the database. A ticket can make a run, and a beat can hold every
//! run, so a worker must not be able to forge either. Another cluster's signatures are void.

use remora_core::attempt::Ending;
use remora_core::id::{AttemptId, WorkerId};
use remora_proto::{self as proto, receipt};
use remora_store::{AttemptSnapshot, Receipt, Result, Ticket};
use ring::hmac::{self, HMAC_SHA256};

use crate::links::Link;
use crate::{Master, wire};

const SEAL_BYTES: usize = 32;
const OUTPUTS_LOST: &str =
    "the database has lost them, and its worker has not kept them since they held a secret";

pub struct Seals(hmac::Key);

impl Seals {
    pub fn new(key: &[u8]) -> Self {
        Self(hmac::Key::new(HMAC_SHA256, key))
    }

    pub fn beat(&self, worker: WorkerId, number: u64) -> proto::Beat {
        let seal = hmac::sign(&self.0, &beat_text(worker, number));
        proto::Beat { number, seal: seal.as_ref().to_vec() }
    }

    /// 0 unless this cluster has sealed it for this worker.
    pub fn open_beat(&self, worker: WorkerId, beat: &proto::Beat) -> u64 {
        let checked = hmac::verify(&self.0, &beat_text(worker, beat.number), &beat.seal);
        checked.map_or(0, |()| beat.number)
    }

    /// Empty for an attempt that needs none.
    pub fn ticket(&self, snapshot: &AttemptSnapshot) -> Vec<u8> {
        let json = snapshot.ticket();
        json.map(|json| [hmac::sign(&self.0, &json).as_ref(), &json].concat()).unwrap_or_default()
    }

    fn open_ticket(&self, worker: WorkerId, sealed: &[u8]) -> Option<Ticket> {
        let (seal, json) = sealed.split_at_checked(SEAL_BYTES)?;
        hmac::verify(&self.0, json, seal).ok()?;
        serde_json::from_slice(json).ok().filter(|ticket: &Ticket| ticket.attempt.host == worker)
    }
}

/// No ticket begins like this, since each is a JSON object.
fn beat_text(worker: WorkerId, number: u64) -> Vec<u8> {
    format!("beat {worker} {number}").into_bytes()
}

impl Master {
    pub(crate) fn seals(&self) -> Seals {
        Seals::new(&self.store.seal_key())
    }

    /// Takes one message of a hand-in.
    pub(crate) async fn take_receipts(&self, link: &Link, sent: proto::HandIn) -> Result<()> {
        let (seals, worker) = (self.seals(), link.holder.worker);
        let receipt = |sent: proto::Receipt| match sent.kind? {
            receipt::Kind::Ticket(sealed) => {
                let ticket = seals.open_ticket(worker, &sealed)?;
                let id = AttemptId { run: ticket.run_id, key: ticket.attempt.key };
                Some((id, Receipt::Ticket(Box::new(ticket))))
            }
            receipt::Kind::Ended(ended) => {
                let mut ending = wire::ending(ended.ending?, self.secret_keys())?;
                if let (Ending::Exited(exit), true) = (&mut ending, sent.lacks_outputs) {
                    exit.outputs = Err(OUTPUTS_LOST.to_owned());
                }
                let (id, lacks_outputs) = (sent.attempt.parse().ok()?, sent.lacks_outputs);
                Some((id, Receipt::Ending { ending, lacks_outputs }))
            }
            receipt::Kind::Gap(_) => None,
        };
        let receipts = Vec::from_iter(sent.receipts.into_iter().filter_map(receipt));
        if !receipts.is_empty() {
            self.store.recovery().hand_in(worker, receipts, self.config.retention.runs).await?;
        }
        if let Some(gap_until) = sent.complete_after {
            self.store.recovery().finish_hand_in(worker, gap_until).await?;
            self.look_again();
            self.wake.recovery.notify_one();
        }
        Ok(())
    }
}

#[test]
fn a_beat_counts_only_for_its_own_worker_number_and_cluster() {
    let (seals, worker) = (Seals::new(b"one"), WorkerId([1; 16]));
    let beat = seals.beat(worker, 7);
    assert_eq!(seals.open_beat(worker, &beat), 7);
    assert_eq!(seals.open_beat(WorkerId([2; 16]), &beat), 0);
    assert_eq!(seals.open_beat(worker, &proto::Beat { number: 8, ..beat.clone() }), 0);
    assert_eq!(Seals::new(b"other").open_beat(worker, &beat), 0);
}
