//! What a crash does to a host, and what its peers see.

use std::cell::{Cell, RefCell};
use std::mem::forget;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use muslin::CompletionStatus::RetryExceeded;
use muslin::prelude::*;
use muslin::{Notify, ReceiveRequest, SendRequest};
use muslin_sim::{Outage, Packet, SimHost, World};

use crate::rig::{End, Rig, SECOND};
use crate::stage::{MS, MTU, SEEDS, clock, idle, on_drop, pattern, typical};

fn crash(host: &str, ms: u32) -> Outage {
    Outage::crash(host).at(ms * MS)
}

#[test]
fn the_peer_loses_both_connections_and_join_gives_an_error() {
    for seed in SEEDS {
        let survivor = |a: End| {
            let a = a.serve();
            (clock(&a.host), a.peer.send(b"hello?").is_err(), a.put(8).0)
        };
        let (mut world, a, b) = Rig::default().world(seed, survivor, idle);
        world.inject(crash("b", 5));
        world.run().unwrap();
        assert_eq!(a.join().unwrap(), (5, true, RetryExceeded));
        assert_eq!(b.join().unwrap_err().to_string(), "host b did not finish");
    }
}

#[test]
fn the_nic_is_cut_in_mid_write() {
    let victim = |a: End| {
        a.put(8 * MTU);
    };
    let (mut world, _, b) = typical().world(1, victim, |b| {
        b.host.sleep(SECOND);
        b.peek(8 * MTU)
    });
    world.inject(Outage::crash("a").on(Packet::write().nth(3)));
    world.run().unwrap();
    assert_eq!(b.join().unwrap(), [pattern(3 * MTU), vec![0; 5 * MTU]].concat());
}

#[test]
fn a_crash_takes_what_no_destructor_frees() {
    let survivor = |a: End| {
        let a = a.serve();
        (clock(&a.host), a.host.dial("b:2", MS).is_err(), a.put(8).0)
    };
    let (mut world, a, _) = typical().world(1, survivor, |b| {
        let host = b.host.clone();
        forget((host.listen("b:2").unwrap(), b));
        host.sleep(SECOND);
    });
    world.inject(crash("b", 5));
    world.run().unwrap();
    assert_eq!(a.join().unwrap(), (5, true, RetryExceeded));
}

#[test]
fn a_host_that_has_finished_keeps_its_result_and_loses_the_rest() {
    let survivor = |a: End| {
        let a = a.serve();
        (clock(&a.host), a.put(8).0)
    };
    let (mut world, a, b) = typical().world(1, survivor, |b| b);
    world.inject(crash("b", 5));
    world.run().unwrap();
    assert_eq!(a.join().unwrap(), (5, RetryExceeded));
    b.join().unwrap();
}

#[test]
fn a_host_that_has_not_started_never_does() {
    let mut world = World::new(1);
    let host = world.host("a", |_| panic!("it ran"));
    world.inject(Outage::crash("a"));
    world.run().unwrap();
    host.join().unwrap_err();
}

#[test]
fn every_call_of_a_destructor_fails_at_once() {
    let worked = Rc::new(RefCell::new(None));
    let noted = Rc::clone(&worked);
    let victim = move |b: End| {
        let listener = b.host.listen("b:2").unwrap();
        let channel = b.context.create_completion_channel().unwrap();
        let device = b.host.devices().unwrap().iter().next().unwrap().clone();
        let (_sender, receiver) = b.host.channel::<()>();
        let entry = b.region.entry(0, 8);
        let _guard = on_drop(|| {
            b.host.sleep(SECOND);
            let calls = [
                ("devices", b.host.devices().is_ok()),
                ("open", device.open().is_ok()),
                ("query_device", b.context.query_device().is_ok()),
                ("query_port", b.context.query_port(1).is_ok()),
                ("query_gid", b.context.query_gid(1, 0).is_ok()),
                ("create", b.context.create_protection_domain().is_ok()),
                ("wait_event", b.context.wait_event().is_ok()),
                ("query", b.queue_pair.query().is_ok()),
                ("modify", b.queue_pair.modify(&Default::default()).is_ok()),
                ("post_send", b.queue_pair.post_send(&SendRequest::send(entry)).is_ok()),
                ("post_receive", b.queue_pair.post_receive(&ReceiveRequest::new(entry)).is_ok()),
                ("poll", b.completions.poll_one().is_ok()),
                ("poll_timeout", b.completions.poll_timeout(&b.host, SECOND).is_ok()),
                ("arm", b.completions.arm(Notify::Any).is_ok()),
                ("wait", channel.wait().is_ok()),
                ("listen", b.host.listen("b:3").is_ok()),
                ("accept", listener.accept().is_ok()),
                ("dial", b.host.dial("b:2", SECOND).is_ok()),
                ("send", b.peer.send(b"last words").is_ok()),
                ("receive", b.peer.receive().is_ok()),
                ("channel", receiver.receive().is_ok()),
            ];
            let names: Vec<_> = calls.iter().filter(|call| call.1).map(|call| call.0).collect();
            noted.replace(Some((names, clock(&b.host))));
        });
        b.host.sleep(SECOND);
    };
    let (mut world, ..) = typical().world(1, idle, victim);
    // It has ended before the first destructor runs, which must not bring the calls back.
    world.inject(crash("b", 5).lasting(Duration::ZERO));
    world.run().unwrap();
    assert_eq!(worked.take(), Some((vec![], 5)));
}

#[test]
fn threads_unwind_past_a_held_mutex() {
    for seed in SEEDS {
        let mut world = World::new(seed);
        let unwound = Arc::new(std::sync::Mutex::new(Vec::new()));
        let noted = Arc::clone(&unwound);
        world.host("a", move |host| {
            let mutex = Arc::new(host.mutex(()));
            let contend = move |host: SimHost| {
                let _guard = on_drop(|| {
                    let (_held, now) = (mutex.lock(), clock(&host));
                    noted.lock().unwrap().push(now);
                });
                let _held = mutex.lock();
                host.sleep(SECOND);
            };
            for (contend, worker) in std::iter::repeat_n((contend.clone(), host.clone()), 2) {
                host.spawn(move || contend(worker));
            }
            contend(host);
        });
        world.host("b", |host| host.sleep(10 * MS));
        world.inject(crash("a", 5));
        world.run().unwrap();
        assert_eq!(*unwound.lock().unwrap(), [5; 3]);
    }
}

#[test]
fn a_paused_host_crashes_on_time() {
    let (mut world, a, _) =
        typical().world(1, |a| clock(&a.serve().host), |b| b.host.sleep(3 * MS));
    world.inject(Outage::paused_host("b").at(2 * MS));
    world.inject(crash("b", 5));
    world.run().unwrap();
    assert_eq!(a.join().unwrap(), 5);
}

/// `std::thread::panicking` belongs to the real thread, which all hosts share.
#[test]
fn other_hosts_never_see_the_unwinding() {
    for seed in SEEDS {
        let mut world = World::new(seed);
        world.host("a", |host| {
            let worker = host.clone();
            let worker = host.spawn(move || worker.sleep(SECOND));
            let _guard = on_drop(|| {
                host.sleep(MS);
                worker.join().unwrap_err();
            });
            host.sleep(SECOND);
        });
        world.host("b", |host| {
            for _ in 0..4000 {
                host.random();
                assert!(!std::thread::panicking());
            }
        });
        world.inject(Outage::crash("a").at(MS / 4));
        world.run().unwrap();
    }
}

#[test]
fn a_thread_that_blocks_while_another_unwinds_can_still_be_stopped() {
    let mut world = World::new(1);
    world.host("a", |host| {
        let _guard = on_drop(|| while clock(&host) < 10 {});
        host.sleep(SECOND);
    });
    world.host("b", |host| {
        let worker = host.clone();
        host.spawn(move || [7 * MS, Duration::MAX].map(|pause| worker.sleep(pause)));
        host.sleep(20 * MS);
    });
    world.inject(crash("a", 5));
    world.run().unwrap();
}

#[test]
fn catching_the_unwinding_saves_nothing() {
    let went_on = Rc::new(Cell::new(false));
    let (mut world, noted) = (World::new(1), Rc::clone(&went_on));
    let catch = |host: &SimHost| catch_unwind(AssertUnwindSafe(|| host.sleep(SECOND))).is_err();
    let returns = world.host("returns", move |host| catch(&host));
    world.host("calls", move |host| {
        catch(&host);
        host.random();
        noted.set(true);
    });
    world.inject(crash("returns", 5));
    world.inject(crash("calls", 6));
    world.run().unwrap();
    returns.join().unwrap_err();
    assert!(!went_on.get());
}

#[test]
fn a_crash_does_not_hide_a_panic() {
    let mut world = World::new(1);
    world.host("a", |host| {
        let _guard = on_drop(|| host.sleep(SECOND));
        panic!("before the crash");
    });
    world.inject(crash("a", 5));
    assert_eq!(world.run().unwrap_err().to_string(), "host a panicked: before the crash");
    assert!(!std::thread::panicking());
}

#[test]
fn a_panic_of_what_a_crash_drops_fails_the_run() {
    let mut world = World::new(1);
    let captured = on_drop(|| panic!("in a destructor"));
    world.host("a", move |_| drop(captured));
    world.inject(Outage::crash("a"));
    assert_eq!(world.run().unwrap_err().to_string(), "host a panicked: in a destructor");
}

#[test]
fn the_work_that_a_crash_cuts_off_overruns_no_queue() {
    let (mut world, ..) = typical().world(1, idle, |b| {
        let small = b.context.create_completion_queue(1).unwrap();
        let options = muslin::QueuePairOptions::new(&small, &small);
        let domain = b.context.create_protection_domain().unwrap();
        let pair = domain.create_queue_pair(&options).unwrap();
        let init = muslin::QueuePairAttributes::to(muslin::QueuePairState::Init).port(1);
        pair.modify(&init.pkey_index(0).access(muslin::Access::empty())).unwrap();
        pair.post_receive_chain(&[ReceiveRequest::scatter(&[]); 2]).unwrap();
        b.host.sleep(SECOND);
    });
    world.inject(crash("b", 5));
    world.run().unwrap();
}
