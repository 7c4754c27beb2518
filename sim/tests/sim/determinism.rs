//! The same seed gives the same run, on any number of hosts.

use std::collections::BTreeSet;

use muslin::prelude::*;
use muslin::{Access, QueuePairOptions, ReceiveRequest, SendRequest};
use muslin_protocols::{ConnectOptions, connect};
use muslin_sim::{SimHost, World};

use crate::rig::SECOND;

/// Sends a random word to the next host of a ring, and gives it with the word that it got.
fn pass_on(host: &SimHost, index: usize, count: usize) -> (u64, u64) {
    let context = host.open_default_device().unwrap();
    let domain = context.create_protection_domain().unwrap();
    let completions = context.create_completion_queue(2).unwrap();
    let region = domain.register(16, Access::LOCAL_WRITE).unwrap();
    let listener = host.listen("0.0.0.0:1").unwrap();
    let next = host.dial(&format!("n{}:1", (index + 1) % count), SECOND).unwrap();
    let peers = [next, listener.accept().unwrap()];
    let options = QueuePairOptions::new(&completions, &completions);
    let queue_pairs = [(); 2].map(|()| domain.create_queue_pair(&options).unwrap());
    // Connecting waits for the peer, so neighbours must start with the link that they share.
    for side in [index % 2, 1 - index % 2] {
        connect(host, &context, &queue_pairs[side], &peers[side], &ConnectOptions::default())
            .unwrap();
    }

    let word = host.random();
    region.store_release(0, word).unwrap();
    queue_pairs[1].post_receive(&ReceiveRequest::new(region.entry(8, 8))).unwrap();
    queue_pairs[0].post_send(&SendRequest::send(region.entry(0, 8)).signaled()).unwrap();
    for _ in 0..2 {
        completions.poll_timeout(host, SECOND).unwrap().unwrap().result().unwrap();
    }
    (word, region.load_acquire(8).unwrap())
}

fn ring(seed: u64, count: usize) -> (u64, Vec<(u64, u64)>) {
    let mut world = World::new(seed);
    let add = |index| world.host(format!("n{index}"), move |host| pass_on(&host, index, count));
    let hosts: Vec<_> = (0..count).map(add).collect();
    world.run().unwrap();
    (world.digest(), hosts.into_iter().map(|host| host.join().unwrap()).collect())
}

#[test]
fn a_seed_repeats_its_run_on_another_thread() {
    let elsewhere = std::thread::spawn(|| (ring(8, 2), ring(9, 4)).1).join().unwrap();
    assert_eq!(ring(9, 4), elsewhere);
}

#[test]
fn seeds_give_different_runs() {
    assert_eq!((0..50).map(|seed| ring(seed, 2).0).collect::<BTreeSet<_>>().len(), 50);
}

#[test]
fn a_thousand_hosts_pass_words_round_a_ring() {
    let (_, words) = ring(1, 1024);
    for (index, (sent, _)) in words.iter().enumerate() {
        assert_eq!(words[(index + 1) % 1024].1, *sent);
    }
}
