//! Hosts, their threads and their network, and how a run ends.

use std::cell::Cell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, TryRecvError};
use std::time::Duration;

use muslin::Access;
use muslin::prelude::*;
use muslin_sim::{RunError, SimHost, World};

use crate::rig::SECOND;

fn alone<T: 'static>(seed: u64, main: impl FnOnce(SimHost) -> T + 'static) -> T {
    let mut world = World::new(seed);
    let host = world.host("node", main);
    world.run().unwrap();
    host.join().unwrap()
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

#[test]
fn a_panic_fails_the_run_and_unwinds_the_others() {
    let unwound = Rc::new(Cell::new(false));
    let flag = Rc::clone(&unwound);
    let mut world = World::new(1);
    let bystander = world.host("bystander", move |host| {
        let _guard = OnDrop(|| flag.set(true));
        host.sleep(Duration::MAX);
    });
    world.host("faulty", |host| {
        host.sleep(SECOND);
        panic!("bad {}", 7)
    });
    assert_eq!(world.run().unwrap_err().to_string(), "host faulty panicked: bad 7");
    assert!(unwound.get());
    assert_eq!(bystander.join().unwrap_err().to_string(), "host bystander did not finish");
}

#[test]
fn a_destructor_may_block_while_its_thread_unwinds() {
    for seed in 0..20 {
        let mut world = World::new(seed);
        world.host("node", |host| {
            let lock = Arc::new(host.mutex(()));
            let (held, clock) = (Arc::clone(&lock), host.clone());
            let mut worker = Some(host.spawn(move || {
                let _held = held.lock();
                clock.sleep(Duration::MAX);
            }));
            let _guard = OnDrop(|| {
                drop(lock.lock());
                assert!(worker.take().unwrap().join().is_err());
            });
            host.sleep(Duration::MAX);
        });
        assert!(matches!(world.run(), Err(RunError::Stuck { .. })));
        assert!(!std::thread::panicking());
    }
}

#[test]
fn a_thread_that_outlives_every_host_is_unwound() {
    let token = Arc::new(());
    let kept = Arc::clone(&token);
    alone(1, |host| {
        let clock = host.clone();
        host.spawn(move || {
            let _kept = kept;
            loop {
                clock.sleep(SECOND);
            }
        });
        host.sleep(10 * SECOND);
    });
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
#[should_panic(expected = "used outside its world")]
fn an_object_cannot_be_used_after_its_world() {
    let region = alone(1, |host| {
        let domain = host.open_default_device().unwrap().create_protection_domain().unwrap();
        domain.register(8, Access::FULL).unwrap()
    });
    let _ = region.load_acquire(0);
}

#[test]
fn an_object_cannot_be_used_in_another_world() {
    let stale = alone(1, |host| host);
    let mut world = World::new(1);
    world.host("other", move |_| stale.now());
    assert!(world.run().unwrap_err().to_string().contains("used outside its world"));
}

#[test]
fn bad_set_ups_are_refused() {
    let mut world = World::new(1);
    let first = world.host("twin", drop);
    world.host("twin", drop);
    assert_eq!(world.run().unwrap_err().to_string(), "two hosts are called \"twin\"");
    assert!(first.join().is_err());

    let nested = alone(1, |_| World::new(2).run().unwrap_err().to_string());
    assert_eq!(nested, "a world cannot run inside a simulated host");
}

#[test]
fn a_condition_variable_wakes_its_waiter_or_times_out() {
    for seed in 0..20 {
        alone(seed, |host| {
            let shared = Arc::new((host.mutex(false), host.condvar()));
            let (ready, timed_out) = shared.1.wait_timeout(shared.0.lock(), SECOND);
            assert!(timed_out && host.now() >= SECOND);
            drop(ready);

            let for_setter = Arc::clone(&shared);
            host.spawn(move || {
                *for_setter.0.lock() = true;
                for_setter.1.notify_one();
            });
            let mut ready = shared.0.lock();
            while !*ready {
                ready = shared.1.wait(ready);
            }
        });
    }
}

#[test]
fn a_channel_keeps_order_and_reports_its_ends() {
    alone(1, |host| {
        let (sender, receiver) = host.channel();
        assert_eq!(receiver.try_receive(), Err(TryRecvError::Empty));
        assert_eq!(receiver.receive_timeout(SECOND), Err(RecvTimeoutError::Timeout));
        host.spawn(move || (0..5).for_each(|value| sender.send(value).unwrap()));
        let values: Vec<_> = std::iter::from_fn(|| receiver.receive().ok()).collect();
        assert_eq!(values, [0, 1, 2, 3, 4]);

        let (sender, _) = host.channel();
        assert_eq!(sender.send(9).unwrap_err().0, 9);
    });
}

#[test]
fn work_under_a_mutex_is_not_taken_for_spinning() {
    let elapsed = alone(1, |host| {
        let count = host.mutex(0);
        (0..200_000).for_each(|_| *count.lock() += 1);
        host.now()
    });
    assert!(elapsed < SECOND / 10, "{elapsed:?}");
}

#[test]
fn messages_arrive_in_order_and_then_the_close() {
    for seed in 0..20 {
        let mut world = World::new(seed);
        let server = world.host("server", |host| {
            host.sleep(SECOND);
            let peer = host.listen("0.0.0.0:5").unwrap().accept().unwrap();
            let messages: Vec<_> = std::iter::from_fn(|| peer.receive().ok()).flatten().collect();
            (messages, peer.receive().unwrap_err().kind(), peer.send(b"").unwrap_err().kind())
        });
        world.host("client", |host| {
            let peer = host.dial("server:5", 2 * SECOND).unwrap();
            (0..20).for_each(|byte| peer.send(&[byte]).unwrap());
        });
        world.run().unwrap();
        let expected = ((0..20).collect(), ErrorKind::UnexpectedEof, ErrorKind::BrokenPipe);
        assert_eq!(server.join().unwrap(), expected);
    }
}

#[test]
fn addresses_fail_as_they_do_on_a_real_network() {
    let mut world = World::new(1);
    let _quiet = world.log().capture(muslin::log::Level::Error);
    world.host("server", |host| {
        let _private = host.listen("localhost:5").unwrap();
        let listen = |address| host.listen(address).map(drop).unwrap_err().kind();
        assert_eq!(listen("0.0.0.0:5"), ErrorKind::AddrInUse);
        assert_eq!(listen("client:6"), ErrorKind::AddrNotAvailable);
        assert_eq!(listen("server"), ErrorKind::InvalidInput);
        host.dial("127.0.0.1:5", SECOND).unwrap();
        host.sleep(10 * SECOND);
    });
    world.host("client", |host| {
        let dial = |address| host.dial(address, SECOND).map(drop).unwrap_err().kind();
        assert_eq!(dial("server:5"), ErrorKind::ConnectionRefused);
        assert_eq!(dial("nobody:5"), ErrorKind::NotFound);
    });
    world.run().unwrap();
}

#[test]
fn a_huge_region_costs_only_what_is_touched() {
    let last = alone(1, |host| {
        let domain = host.open_default_device().unwrap().create_protection_domain().unwrap();
        let region = domain.register(64 << 30, Access::FULL).unwrap();
        region.store_release((64 << 30) - 8, 5).unwrap();
        region.load_acquire((64 << 30) - 8).unwrap()
    });
    assert_eq!(last, 5);
}
