//! Requests that a NIC refuses or that touch nothing race with nothing, and upset nothing.

use muslin::prelude::*;
use muslin::{Access, LocalKey, ReceiveRequest, RemoteAddress, RemoteKey, SendRequest, Sge};
use muslin_protocols::LocalEnd;
use muslin_sim::Rule::ReadTooEarly;

use crate::end::{DATA, DEPTH, End, Link, Outcome};
use crate::scene::{idle, scene};

pub(crate) fn connect_to_itself(end: &End, link: &Link) -> Outcome {
    let local = LocalEnd::new(&end.host, &end.context, &link.queue_pair, &Default::default())?;
    let plan = local.plan(&local.to_bytes())?;
    for step in [local.init(), plan.ready_to_receive, plan.ready_to_send] {
        link.queue_pair.modify(&step)?;
    }
    Ok(())
}

#[test]
fn a_request_with_a_bad_target_claims_nothing_there() {
    let targets: [fn(RemoteAddress) -> RemoteAddress; 4] = [
        |good| RemoteAddress { key: RemoteKey(good.key.0 ^ 1), ..good },
        |good| RemoteAddress { key: RemoteKey(0), ..good },
        |good| RemoteAddress { address: good.address - 1, ..good },
        |good| RemoteAddress { address: u64::MAX - 3, ..good },
    ];
    for target in targets {
        scene(
            move |a, _| {
                a.run(SendRequest::write(a.entry(DATA), target(a.remote))).unwrap_err();
                a.store(DATA, 1)?;
                a.run(a.write(DATA)).unwrap_err();
                Ok(())
            },
            |b, _| (0..20).try_for_each(|_| b.store(DATA, 1)),
        )
        .seeds(2)
        .is_silent();
    }
}

#[test]
fn a_bad_entry_claims_nothing_here() {
    let entries: [fn(Sge) -> Sge; 4] = [
        |good| Sge { key: LocalKey(good.key.0 ^ 1), ..good },
        |good| Sge { length: u32::MAX, ..good },
        |good| Sge { address: u64::MAX, ..good },
        |good| Sge { length: 0, ..good },
    ];
    for entry in entries {
        let part = move |end: &End, _| {
            let entry = entry(end.entry(DATA));
            end.queue_pair.post_receive(&ReceiveRequest::scatter(&[entry; 2]))?;
            end.post(SendRequest::send(&[entry; 2]))?;
            end.post(SendRequest::fetch_add(entry, end.remote.offset(DATA.end), 1))?;
            end.store(DATA, 1)?;
            end.store(0..0, 1)?;
            end.dawdle();
            Ok(())
        };
        scene(part, part).seeds(2).is_silent();
    }
}

#[test]
fn a_region_that_forbids_the_request_is_not_raced() {
    scene(
        |a, _| {
            let remote = RemoteAddress::from_bytes(&a.peer.receive()?).unwrap();
            a.run(SendRequest::write(a.entry(0..8), remote)).unwrap_err();
            a.tell()
        },
        |b, _| {
            let region = b.domain.register(8, Access::REMOTE_READ)?;
            b.peer.send(&region.remote(0).to_bytes())?;
            region.write(0, &[1])?;
            b.hear()
        },
    )
    .is_silent();
}

#[test]
fn a_peer_may_be_destroyed_before_the_first_post() {
    scene(
        |a, _| {
            let link = a.new_link()?;
            a.hear()?;
            link.post(a.send(DATA))?;
            link.run(a.write(DATA)).unwrap_err();
            a.store(DATA, 1)
        },
        |b, _| {
            drop(b.new_link()?);
            b.tell()?;
            b.store(DATA, 1)
        },
    )
    .is_silent();
}

#[test]
fn a_queue_pair_may_be_its_own_peer() {
    scene(
        |a, fixed| {
            let link = a.unconnected(&a.new_queue(DEPTH)?)?;
            connect_to_itself(a, &link)?;
            link.queue_pair.post_receive(&ReceiveRequest::new(a.entry(8..16)))?;
            link.post(a.send(0..8))?;
            link.wait()?;
            link.post(SendRequest::write(a.entry(0..16), a.region.remote(16)).signaled())?;
            if fixed {
                link.wait()?;
            }
            a.load(0..32).map(drop)
        },
        idle,
    )
    .breaks(ReadTooEarly, &["load(", "post(SendRequest"]);
}
