//! The rules on memory that peers reach through a window.

use muslin::prelude::*;
use muslin::{Access, BindRequest, RemoteAddress, SendRequest, WindowType};
use muslin_sim::Rule::{MissingFence, ReadTooEarly, WriteRace};
use muslin_sim::SimHost;

use crate::end::{DATA, End, FLAG, Outcome, Region};
use crate::scene::scene;

type Window = <SimHost as Backend>::MemoryWindow;

/// Opens a window on a region that peers cannot reach otherwise, and tells the peer of it.
fn lend(end: &End, kind: WindowType) -> Outcome<(Window, Region)> {
    let region = end.domain.register(DATA.end, Access::LOCAL_WRITE | Access::WINDOW_BIND)?;
    let window = end.domain.create_window(kind)?;
    let access = Access::REMOTE_WRITE | Access::REMOTE_READ;
    let bind = BindRequest::new(&region, 0, DATA.end, access).signaled();
    let address = window.bind(&end.queue_pair, &bind)?;
    end.wait()?;
    end.peer.send(&address.to_bytes())?;
    Ok((window, region))
}

fn borrow(end: &End) -> Outcome<RemoteAddress> {
    Ok(RemoteAddress::from_bytes(&end.peer.receive()?).ok_or("no address")?)
}

#[test]
fn a_write_through_a_window_claims_the_region() {
    scene(
        |a, _| {
            let target = borrow(a)?;
            a.post(SendRequest::write(a.entry(DATA), target))?;
            a.run(SendRequest::send_with_invalidate(a.entry(FLAG), target.key))
        },
        |b, fixed| {
            b.receive(FLAG)?;
            let (_window, region) = lend(b, WindowType::Two)?;
            b.dawdle();
            if fixed {
                b.wait()?;
            }
            region.read_to_vec(0, DATA.end)?;
            Ok(())
        },
    )
    .breaks(ReadTooEarly, &["read_to_vec(", "post(SendRequest::write"]);
}

#[test]
fn a_revocation_gives_the_bytes_back_once_it_is_polled() {
    for kind in [WindowType::One, WindowType::Two] {
        scene(
            |a, _| a.run(SendRequest::write(a.entry(DATA), borrow(a)?)),
            move |b, fixed| {
                let (window, region) = lend(b, kind)?;
                b.dawdle();
                if kind == WindowType::One {
                    let unbind = BindRequest::new(&region, 0, 0, Access::empty()).signaled();
                    window.bind(&b.queue_pair, &unbind)?;
                } else {
                    b.post(SendRequest::invalidate(window.remote_key()).signaled())?;
                }
                b.dawdle();
                if fixed {
                    b.wait()?;
                }
                Ok(region.write(0, b"mine")?)
            },
        )
        .breaks(WriteRace, &["write(0", "run(SendRequest::write"]);
    }
}

#[test]
fn giving_a_window_back_behind_a_read_needs_a_fence() {
    scene(
        |a, fixed| {
            let source = borrow(a)?;
            a.post(SendRequest::read(a.entry(DATA), source))?;
            a.dawdle();
            let done = SendRequest::send_with_invalidate(a.entry(FLAG), source.key);
            a.run(if fixed { done.fenced() } else { done })
        },
        |b, _| {
            b.receive(FLAG)?;
            let _lent = lend(b, WindowType::Two)?;
            b.wait().map(drop)
        },
    )
    .breaks(MissingFence, &["run(if fixed", "post(SendRequest::read"]);
}
