//! The simulator's rule `collective-mismatch`: a record of every rank's calls, which none of them
//! could keep on a real network.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use muslin::backend::{Misuse, Place, ProtocolRule, Suspect};
use muslin::prelude::*;

use super::ticket::Secret;
use super::topology::Position;
use crate::collective::call::Call;
use crate::collective::{CollectiveErrorKind as Kind, Result};
use crate::lock;

/// Past this many ranks, a finding names only one of those that did the same at the same line.
const RANKS_NAMED_MAX: usize = 8;

/// One rank's pen. On a real host it does nothing.
pub(super) struct Witness<B> {
    host: B,
    rank: usize,
    ledger: Option<Arc<Ledger>>,
}

#[derive(Default)]
struct Ledger(Mutex<Book>);

#[derive(Default)]
struct Book {
    ranks: BTreeMap<usize, Entry>,
    /// Whether a rank has failed or aborted, which excuses all that follows.
    is_closed: bool,
    /// The last call that was reported.
    reported: u64,
}

/// A rank's last call, which at first is the joining.
#[derive(Clone, Copy)]
struct Entry {
    number: u64,
    call: Option<Call>,
    place: Place,
    has_left: bool,
}

impl<B: Backend> Witness<B> {
    #[track_caller]
    pub(super) fn new(host: &B, secret: &Secret, Position { rank, .. }: Position) -> Self {
        let mut witness = Self { host: host.clone(), rank, ledger: None };
        if let Some(simulator) = host.simulator() {
            let fresh = Arc::new(Ledger::default());
            let shared = simulator.share(u128::from_le_bytes(secret.knock), fresh.clone());
            let ledger = shared.downcast::<Ledger>().expect("only ledgers have a clique's key");
            if Arc::ptr_eq(&ledger, &fresh) {
                simulator.watch(Arc::downgrade(&ledger) as Weak<dyn Suspect>);
            }
            let entry = Entry { number: 0, call: None, place: simulator.here(), has_left: false };
            lock(&ledger.0).ranks.insert(rank, entry);
            witness.ledger = Some(ledger);
        }
        witness
    }

    #[track_caller]
    pub(super) fn enters(&self, number: u64, call: Call) {
        if let (Some(ledger), Some(simulator)) = (&self.ledger, self.host.simulator()) {
            let entry =
                Entry { number, call: Some(call), place: simulator.here(), has_left: false };
            lock(&ledger.0).ranks.insert(self.rank, entry);
        }
    }

    /// The first rank to learn of a mismatch reports it, before any can go on to another call.
    pub(super) fn returns(&self, result: &Result<()>) {
        let (Some(ledger), Some(simulator), Err(error)) =
            (&self.ledger, self.host.simulator(), result)
        else {
            return;
        };
        // After a fault, a rank may have had good reason to stay away.
        let is_misuse = match error.kind() {
            Kind::Mismatch => true,
            Kind::PeerLost | Kind::TimedOut => !simulator.has_had_faults(),
            _ => false,
        };
        let mut book = lock(&ledger.0);
        let number = book.ranks[&self.rank].number;
        if is_misuse && std::mem::replace(&mut book.reported, number) < number {
            book.misuse().into_iter().for_each(|misuse| simulator.report(misuse));
        }
    }

    pub(super) fn gives_up(&self) {
        if let Some(ledger) = &self.ledger {
            lock(&ledger.0).is_closed = true;
        }
    }

    pub(super) fn leaves(&self) {
        if let Some(ledger) = &self.ledger {
            lock(&ledger.0).ranks.entry(self.rank).and_modify(|entry| entry.has_left = true);
        }
    }
}

impl Suspect for Ledger {
    fn misuse(&self) -> Option<Misuse> {
        lock(&self.0).misuse()
    }
}

impl Book {
    /// Describes the latest call, unless all ranks have made it alike.
    fn misuse(&self) -> Option<Misuse> {
        let number = self.ranks.values().map(|entry| entry.number).max()?;
        let deed = |entry: &Entry| match (entry.call, entry.number == number, entry.has_left) {
            (Some(call), true, _) => format!("calls {call}"),
            (call, _, has_left) => {
                let fate = if has_left { "drops its communicator" } else { "has not come" };
                match call {
                    Some(call) => format!("{fate} after call {}, {call},", entry.number),
                    None => format!("{fate} after creating it"),
                }
            }
        };
        let mut groups: Vec<(String, Place, usize, usize)> = Vec::new();
        for (&rank, entry) in &self.ranks {
            let (deed, folds) = (deed(entry), self.ranks.len() > RANKS_NAMED_MAX);
            let is_alike = |(other, place, ..): &&mut (String, Place, usize, usize)| {
                folds && *other == deed && place.site == entry.place.site
            };
            match groups.iter_mut().find(is_alike) {
                Some((.., others)) => *others += 1,
                None => groups.push((deed, entry.place, rank, 0)),
            }
        }
        if self.is_closed || number == 0 || groups.iter().all(|(deed, ..)| *deed == groups[0].0) {
            return None;
        }
        let absent = self.ranks.values().filter(|entry| entry.number < number).count();
        let message = match absent {
            0 => format!("the ranks disagree on call {number}"),
            _ => format!("call {number} lacks {absent} of its {} ranks", self.ranks.len()),
        };
        let places = groups.into_iter().map(|(deed, place, rank, others)| match others {
            0 => (place, format!("(rank {rank}) {deed}")),
            _ => (place, format!("(rank {rank}, like {others} more) {deed}")),
        });
        Some(Misuse {
            rule: ProtocolRule::CollectiveMismatch,
            message,
            places: places.collect(),
            laggard: None,
        })
    }
}
