//! A producer sends one number after another until its consumer says stop. Between events it
//! sleeps on a channel that serves both its send queue and its receive queue.
//!
//! **The bug.** It arms both queues, but polls only one of them again before it sleeps. A send that
//! completed just before the arming raises no event, so the producer never wakes.
//!
//! **The fix.** After arming, poll every queue once more.

use muslin::prelude::*;
use muslin::{
    Completion, CompletionOpcode, CompletionQueueOptions, Notify, QueuePairOptions, ReceiveRequest,
};
use muslin_protocols::{ConnectOptions, connect};
use muslin_sim::World;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::support::{Link, Result, Variant, accept, dial, ending, part, with_progress, word};

const DEPTH: usize = 8;

struct EventLoop<B: Backend> {
    channel: B::CompletionChannel,
    sends: B::CompletionQueue,
    receives: B::CompletionQueue,
}

impl<B: Backend> EventLoop<B> {
    fn new(context: &B::Context) -> Result<Self> {
        let channel = context.create_completion_channel()?;
        let options = CompletionQueueOptions::new(1).channel(&channel);
        let sends = context.create_completion_queue_with(&options)?;
        let receives = context.create_completion_queue_with(&options)?;
        Ok(Self { channel, sends, receives })
    }

    fn poll_both(&self) -> Result<Option<Completion>> {
        match self.sends.poll_one()? {
            None => Ok(self.receives.poll_one()?),
            completion => Ok(completion),
        }
    }

    fn next(&self, variant: Variant) -> Result<Completion> {
        loop {
            if let Some(completion) = self.poll_both()? {
                return Ok(completion);
            }
            self.sends.arm(Notify::Any)?;
            self.receives.arm(Notify::Any)?;
            let latecomer = match variant {
                Variant::Buggy => self.receives.poll_one()?,
                Variant::Fixed => self.poll_both()?,
            };
            if let Some(completion) = latecomer {
                return Ok(completion);
            }
            self.channel.wait()?;
        }
    }
}

fn producer<B: Backend>(host: &B, variant: Variant, first: u32) -> Result<()> {
    let peer = dial(host, "consumer")?;
    let context = host.open_default_device()?;
    let events = EventLoop::<B>::new(&context)?;
    let options = QueuePairOptions::new(&events.sends, &events.receives);
    let queue_pair = context.create_protection_domain()?.create_queue_pair(&options)?;
    connect(host, &context, &queue_pair, &peer, &ConnectOptions::default())?;
    queue_pair.post_receive(&ReceiveRequest::scatter(&[]))?;
    for number in first.. {
        queue_pair.post_send(&word(number).signaled())?;
        if events.next(variant)?.result()?.opcode() == CompletionOpcode::Receive {
            break;
        }
    }
    part(&peer)
}

fn consumer<B: Backend>(host: &B, wanted: u32, numbers: &mut Vec<u32>) -> Result<()> {
    let link = Link::open(host, accept(host)?, DEPTH)?;
    link.expect_words(DEPTH)?;
    link.connect()?;
    for _ in 0..wanted {
        numbers.push(link.receive_word()?);
    }
    link.run(word(0))?; // Any word means stop.
    part(&link.peer)
}

/// The first number, and how many the consumer wants.
pub(crate) fn inputs() -> impl Strategy<Value = (u32, u32)> {
    (0..1_000_000_u32, 1..=32_u32)
}

/// The consumer gets all that it wants.
pub(crate) fn property(
    world: &mut World,
    variant: Variant,
    (first, wanted): (u32, u32),
) -> TestCaseResult {
    let producer = world.host("producer", move |host| producer(&host, variant, first));
    let consumer = world
        .host("consumer", move |host| with_progress(|numbers| consumer(&host, wanted, numbers)));
    world.run()?;

    let (numbers, consumer) = consumer.join()?;
    let ending = ending([("producer", producer.join()?), ("consumer", consumer)])?;
    ending.expect_delivery(&numbers, &Vec::from_iter(first..first + wanted))
}
