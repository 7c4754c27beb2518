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

impl Entry {
    /// What the rank does about call `number`.
    fn deed(&self, number: u64) -> String {
        let fate = if self.has_left { "drops its communicator" } else { "has not come" };
        match self.call {
            Some(call) if self.number == number => format!("calls {call}"),
            Some(call) => format!("{fate} after call {}, {call},", self.number),
            None => format!("{fate} after joining"),
        }
    }
}

impl Book {
    /// Describes the latest call, unless all ranks have made it alike.
    fn misuse(&self) -> Option<Misuse> {
        let latest = self.ranks.values().max_by_key(|entry| entry.number)?;
        let number = latest.number;
        let is_alike = |entry: &Entry| (entry.number, entry.call) == (number, latest.call);
        if self.is_closed || self.ranks.values().all(is_alike) {
            return None;
        }
        let absent = self.ranks.values().filter(|entry| entry.number < number);
        let (gone, late): (Vec<&Entry>, Vec<_>) = absent.partition(|entry| entry.has_left);
        let ranks = self.ranks.len();
        // Once a rank has gone the call fails at once, so the late ones may be on their way.
        let message = match (gone.len(), late.len()) {
            (0, 0) => format!("the ranks disagree on call {number}"),
            (0, late) => format!("call {number} waits for {late} of its {ranks} ranks"),
            (gone, _) => format!("{gone} of {ranks} ranks left before call {number}"),
        };
        Some(Misuse {
            rule: ProtocolRule::CollectiveMismatch,
            message,
            places: self.places(number),
            laggard: late.first().filter(|_| gone.is_empty()).map(|entry| entry.place),
        })
    }

    /// The ranks that have made call `number` come first.
    fn places(&self, number: u64) -> Vec<(Place, String)> {
        let mut entries = Vec::from_iter(&self.ranks);
        entries.sort_by_key(|(_, entry)| entry.number < number);
        let mut groups: Vec<(String, Place, usize, usize)> = Vec::new();
        for (&rank, entry) in entries {
            let (deed, folds) = (entry.deed(number), self.ranks.len() > RANKS_NAMED_MAX);
            let is_alike = |(other, place, ..): &&mut (String, Place, usize, usize)| {
                folds && *other == deed && place.site == entry.place.site
            };
            match groups.iter_mut().find(is_alike) {
                Some((.., others)) => *others += 1,
                None => groups.push((deed, entry.place, rank, 0)),
            }
        }
        let places = groups.into_iter().map(|(deed, place, rank, others)| match others {
            0 => (place, format!("(rank {rank}) {deed}")),
            _ => (place, format!("(rank {rank}, like {others} more) {deed}")),
        });
        places.collect()
    }
}
