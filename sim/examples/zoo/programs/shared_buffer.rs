//! A worker finishes jobs in batches, and sends its monitor a notification for each job.
//!
//! **The bug.** All notifications are sent from one buffer. The NIC reads it some time after the
//! post, so of two in a row the monitor may see the second twice.
//!
//! **The fix.** Give each notification that is outstanding a buffer of its own.

use muslin::prelude::*;
use muslin::{Access, ReceiveRequest, SendRequest};
use muslin_sim::World;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::support::{Link, Result, Variant, accept, dial, ending, part, with_progress};

const BATCH_MAX: usize = 4;
const NOTICE: usize = size_of::<u64>();

fn worker<B: Backend>(host: &B, variant: Variant, batches: &[Vec<u64>]) -> Result<()> {
    let link = Link::open(host, dial(host, "monitor")?, BATCH_MAX)?;
    let outbox = link.domain.register(BATCH_MAX * NOTICE, Access::empty())?;
    link.connect()?;
    for batch in batches {
        for (index, job) in batch.iter().enumerate() {
            let offset = match variant {
                Variant::Buggy => 0,
                Variant::Fixed => index * NOTICE,
            };
            outbox.write(offset, &job.to_be_bytes())?;
            let notice = SendRequest::send(outbox.entry(offset, NOTICE));
            link.queue_pair.post_send(&notice.signaled_if(index + 1 == batch.len()))?;
        }
        link.wait_for_send()?;
    }
    part(&link.peer)
}

fn monitor<B: Backend>(host: &B, count: usize, jobs: &mut Vec<u64>) -> Result<()> {
    let link = Link::open(host, accept(host)?, BATCH_MAX)?;
    let inbox = link.domain.register(BATCH_MAX * NOTICE, Access::LOCAL_WRITE)?;
    let receive_at = |offset| ReceiveRequest::new(inbox.entry(offset, NOTICE)).id(offset as u64);
    for slot in 0..BATCH_MAX {
        link.queue_pair.post_receive(&receive_at(slot * NOTICE))?;
    }
    link.connect()?;
    while jobs.len() < count {
        let (offset, mut notice) = (link.wait_for_receive()?.id() as usize, [0; NOTICE]);
        inbox.read(offset, &mut notice)?;
        jobs.push(u64::from_be_bytes(notice));
        link.queue_pair.post_receive(&receive_at(offset))?;
    }
    part(&link.peer)
}

/// The jobs of each batch.
pub(crate) fn inputs() -> impl Strategy<Value = Vec<Vec<u64>>> {
    vec(vec(any::<u64>(), 1..=BATCH_MAX), 1..=6)
}

/// The monitor hears of each job once, in order.
pub(crate) fn property(
    world: &mut World,
    variant: Variant,
    batches: Vec<Vec<u64>>,
) -> TestCaseResult {
    let jobs = batches.concat();
    let count = jobs.len();
    let worker = world.host("worker", move |host| worker(&host, variant, &batches));
    let monitor =
        world.host("monitor", move |host| with_progress(|heard| monitor(&host, count, heard)));
    world.run()?;

    let (heard, monitor) = monitor.join()?;
    ending([("worker", worker.join()?), ("monitor", monitor)])?.expect_delivery(&heard, &jobs)
}
