//! Compares what came of a lane with the reference.

use muslin::CompletionStatus::{
    self, Flushed, LocalAccess, LocalLength, RemoteAccess, RemoteInvalidRequest, RetryExceeded,
    RnrRetryExceeded, Success,
};
use muslin::{Completion, CompletionOpcode};

use crate::cluster::{Queue, Seen};
use crate::node::BLANK;
use crate::reference::{Lane, Reference, message};
use crate::script::{RNR_FOR_EVER, Request, Verb};

/// Holds at any time: requests complete at most once and in order, and a failure flushes the rest.
pub(crate) fn check_completions(reference: &Reference, lane: usize, seen: &Seen) {
    let requests = &reference.lanes[lane].requests;
    check_order(&seen.sends, |id| requests[id].unsignaled);
    check_order(&seen.receives, |_| false);
}

fn check_order(queue: &Queue, is_unsignaled: impl Fn(usize) -> bool) {
    let (mut next, mut failed) = (0, false);
    for (completion, _) in &queue.completions {
        let (id, status) = (id_of(completion), completion.status());
        assert!(id >= next, "{completion:?} comes twice, or too late");
        assert!((next..id).all(|id| !failed && is_unsignaled(id)), "{completion:?} skips one");
        assert!(status != Success || !is_unsignaled(id), "{completion:?} was not asked for");
        assert!(!failed || status == Flushed, "{completion:?} follows a failure");
        (next, failed) = (id + 1, status != Success);
    }
}

/// Holds once the faults are healed and the world has settled.
pub(crate) fn check_outcome(reference: &Reference, index: usize, seen: &Seen) {
    let lane = &reference.lanes[index];
    let completed = seen.sends.completions.last().map_or(0, |(last, _)| id_of(last) + 1);
    assert_eq!(completed, lane.requests.len(), "lane {index} has not finished");
    let failure = first_failure(&seen.sends);
    let succeeded = failure.map_or(completed, |(id, _)| id);
    assert_eq!((0..succeeded).find_map(|id| lane.error_of(id)), None, "a bad request succeeded");
    if let Some((id, status)) = failure {
        assert!(has_cause(reference, index, id, status), "{status:?} for {id} of lane {index}");
    }
    for queue in [&seen.sends, &seen.receives] {
        for (completion, bytes) in &queue.completions {
            assert!(*bytes == queue.buffers[id_of(completion)], "bytes follow {completion:?}");
        }
    }
    let history = lane.history();
    check_results(lane, &history, &seen.sends, succeeded);
    let received = check_receives(lane, &seen.receives);

    // Failed requests may have run too, but only in order, and only the last of them in part.
    let explains = |ran: usize| {
        let next = lane.requests.get(ran).filter(|it| it.verb.writes()).and(history.get(ran + 1));
        lane.receives_taken_by(ran) == received
            && is_part_way(&seen.region, &history[ran], next.unwrap_or(&history[ran]))
    };
    assert!((succeeded..history.len()).any(explains), "no run of lane {index} gives its region");
}

/// Whether anything that the case did can give the lane's first failure.
fn has_cause(reference: &Reference, index: usize, id: usize, status: CompletionStatus) -> bool {
    let (setup, lane) = (&reference.setup, &reference.lanes[index]);
    let has_error = |lane: &Lane| (0..lane.requests.len()).any(|id| lane.error_of(id).is_some());
    let may_lack_receive =
        |request: &Request| request.verb.takes_receive() && setup.rnr_retry != RNR_FOR_EVER;
    // The lane that runs the other way shares both queue pairs.
    let reverse = &reference.lanes[index ^ 1];
    let may_break = reference.strain > setup.retry_count.into()
        || has_error(reverse)
        || reverse.requests.iter().any(may_lack_receive);
    match status {
        Flushed => may_break,
        // A responder that has sent a fatal NAK answers no retry.
        RetryExceeded => may_break || reference.strain > 0 && has_error(lane),
        RnrRetryExceeded => may_lack_receive(&lane.requests[id]),
        _ => lane.error_of(id) == Some(status),
    }
}

/// Checks what the requests left in their own buffers.
fn check_results(lane: &Lane, history: &[Vec<u8>], sends: &Queue, succeeded: usize) {
    for (id, (request, bytes)) in lane.requests.iter().zip(&sends.buffers).enumerate() {
        if !request.verb.fetches() {
            assert!(*bytes == message(id, request.length), "the source of {id} has changed");
            continue;
        }
        // A read may see what later requests store, up to the next that is fenced.
        let overtakers = lane.requests[id + 1..].iter().take_while(|it| !it.fenced).count();
        let last = if request.verb == Verb::Read { id + 1 + overtakers } else { id };
        let sources = history.get(id..history.len().min(last + 1));
        let sources = sources.filter(|_| lane.can_run(id)).unwrap_or_default();
        let is_possible = |(at, byte): (usize, &u8)| {
            id <= succeeded && sources.iter().any(|region| region[at] == *byte)
                || id >= succeeded && *byte == BLANK
        };
        assert!(request.range().zip(bytes).all(is_possible), "request {id} fetched {bytes:?}");
    }
    for (completion, _) in sends.completions.iter().filter(|(it, _)| it.status() == Success) {
        let request = &lane.requests[id_of(completion)];
        let opcode = match request.verb {
            Verb::Write | Verb::WriteWithImmediate => CompletionOpcode::Write,
            Verb::Send | Verb::SendWithImmediate => CompletionOpcode::Send,
            Verb::Read => CompletionOpcode::Read,
            Verb::FetchAdd(_) => CompletionOpcode::FetchAdd,
            Verb::CompareSwap { .. } => CompletionOpcode::CompareSwap,
        };
        assert_eq!(completion.opcode(), opcode);
        assert!(!request.verb.fetches() || completion.length() == request.length);
    }
}

/// Checks that the n-th receive holds the n-th message, and says how many succeeded.
fn check_receives(lane: &Lane, receives: &Queue) -> usize {
    let failure = first_failure(receives);
    let received = failure.map_or(receives.completions.len(), |(id, _)| id);
    let messages: Vec<_> =
        lane.requests.iter().enumerate().filter(|(_, it)| it.verb.takes_receive()).collect();
    assert!(received <= messages.len(), "{received} receives for {} messages", messages.len());
    for (index, bytes) in receives.buffers.iter().enumerate() {
        let blank = vec![BLANK; bytes.len()];
        let mut filled = blank.clone();
        let taker = messages.get(index).filter(|_| index <= received);
        if let Some(&(id, request)) = taker.filter(|(_, it)| it.verb.sends()) {
            let length = request.length.min(bytes.len());
            filled[..length].copy_from_slice(&message(id, length));
        }
        let least = if index < received { &filled } else { &blank };
        assert!(is_part_way(bytes, least, &filled), "receive {index} holds {bytes:?}");
    }
    for ((completion, _), &(id, request)) in receives.completions[..received].iter().zip(&messages)
    {
        let opcode = match request.verb {
            Verb::WriteWithImmediate => CompletionOpcode::ReceiveWrite,
            _ => CompletionOpcode::Receive,
        };
        let immediate = (request.verb != Verb::Send).then_some(id as u32);
        let got = (completion.opcode(), completion.length(), completion.immediate());
        assert_eq!(got, (opcode, request.length, immediate));
    }
    if let Some((index, status)) = failure {
        assert_eq!(receives.completions.len(), lane.capacities.len(), "receives are not flushed");
        let error = messages.get(index).and_then(|(id, _)| lane.error_of(*id));
        let is_due = matches!(
            (status, error),
            (Flushed, _)
                | (LocalLength, Some(RemoteInvalidRequest))
                | (LocalAccess, Some(RemoteAccess))
        );
        assert!(is_due, "receive {index} ended with {status:?}");
    }
    received
}

/// Whether `bytes` are the start of `after` and the rest of `before`.
fn is_part_way(bytes: &[u8], before: &[u8], after: &[u8]) -> bool {
    bytes == before || {
        let done = bytes.iter().zip(after).take_while(|(byte, new)| byte == new).count();
        bytes[done..] == before[done..]
    }
}

fn first_failure(queue: &Queue) -> Option<(usize, CompletionStatus)> {
    let outcomes = queue.completions.iter().map(|(it, _)| (id_of(it), it.status()));
    outcomes.into_iter().find(|(_, status)| *status != Success)
}

fn id_of(completion: &Completion) -> usize {
    completion.id() as u32 as usize
}
