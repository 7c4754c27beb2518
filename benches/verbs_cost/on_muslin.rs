//! The loops in safe code, over the API's traits.

use std::array;

use muslin::prelude::*;
use muslin::{Completion, Payload, ReceiveRequest, SendRequest};
use muslin_real::RealCompletionQueue;

use crate::rig::Rig;
use crate::{CHAIN, INLINE, Round, Step};

pub(crate) fn send(rig: &Rig) -> Round<'_> {
    let post = |id| {
        let request = SendRequest::send(rig.source).id(id).signaled().solicited();
        rig.queue_pair.post_send(&request).unwrap();
    };
    round::<1>(rig, receive(rig), Box::new(post))
}

pub(crate) fn inline_write(rig: &Rig) -> Round<'_> {
    let post = |id| {
        let request = SendRequest::write_with_immediate(Payload::Inline(&INLINE), rig.remote, 1);
        rig.queue_pair.post_send(&request.id(id).signaled().solicited()).unwrap();
    };
    round::<1>(rig, receive(rig), Box::new(post))
}

pub(crate) fn chain(rig: &Rig) -> Round<'_> {
    round::<CHAIN>(
        rig,
        Box::new(|id| rig.queue_pair.post_receive_chain(&receives(rig, id)).unwrap()),
        Box::new(|id| rig.queue_pair.post_send_chain(&sends(rig, id)).unwrap()),
    )
}

pub(crate) fn kept_chain(rig: &Rig) -> Round<'_> {
    let (mut receives, mut sends) = (receives(rig, 0), sends(rig, 0));
    let post_receives = move |id| {
        receives.iter_mut().for_each(|request| request.id = id);
        rig.queue_pair.post_receive_chain(&receives).unwrap();
    };
    let post_sends = move |id| {
        sends.iter_mut().for_each(|request| request.id = id);
        rig.queue_pair.post_send_chain(&sends).unwrap();
    };
    round::<CHAIN>(rig, Box::new(post_receives), Box::new(post_sends))
}

fn receive(rig: &Rig) -> Step<'_> {
    Box::new(|id| rig.queue_pair.post_receive(&ReceiveRequest::new(rig.target).id(id)).unwrap())
}

#[inline(always)]
fn receives(rig: &Rig, id: u64) -> [ReceiveRequest<'static>; CHAIN] {
    array::from_fn(|_| ReceiveRequest::new(rig.target).id(id))
}

#[inline(always)]
fn sends(rig: &Rig, id: u64) -> [SendRequest<'static>; CHAIN] {
    let mut sends = array::from_fn(|_| SendRequest::send(rig.source).id(id));
    (sends[CHAIN - 1].signaled, sends[CHAIN - 1].solicited) = (true, true);
    sends
}

fn round<'a, const N: usize>(rig: &'a Rig, receives: Step<'a>, sends: Step<'a>) -> Round<'a> {
    let mut completions = [Completion::default(); CHAIN];
    let poll_both = move |id| {
        poll(&rig.received, &mut completions, N, id);
        poll(&rig.sent, &mut completions, 1, id);
    };
    let poll_empty = move |id| poll(&rig.received, &mut completions, 0, id);
    [receives, sends, Box::new(poll_both), Box::new(poll_empty)]
}

#[inline(always)]
fn poll(queue: &RealCompletionQueue, into: &mut [Completion; CHAIN], expected: usize, id: u64) {
    assert!(queue.poll(into).unwrap() == expected);
    for completion in &into[..expected] {
        assert!(completion.result().unwrap().id() == id);
    }
}
