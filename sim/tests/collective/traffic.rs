//! What the algorithms cost, counted in traces.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use muslin::prelude::*;
use muslin_sim::World;

use crate::clique::{results, sum};

/// The timeline of one all-reduce, as the words of each line. It leaves out the joining.
fn all_reduce(ranks: usize, bytes: usize) -> Vec<Vec<String>> {
    let mut world = World::new(1);
    world.record();
    results(&mut world, ranks, move |host, mut it| {
        host.sleep(Duration::from_secs(1));
        sum(&mut it, bytes)
    });
    let timeline = world.trace().unwrap().timeline();
    assert!(!timeline.contains("let go"), "the trace is not whole");
    let words = |line: &str| Vec::from_iter(line.split_whitespace().map(str::to_owned));
    let is_late = |words: &Vec<String>| words[0].parse().is_ok_and(|micros: f64| micros >= 1e6);
    timeline.lines().map(words).filter(is_late).collect()
}

fn rank(host: &str) -> usize {
    host.strip_prefix("rank").unwrap().parse().unwrap()
}

/// From whom, to whom and how many bytes, if the line is of packets that carry a request.
fn packets(line: &[String]) -> Option<(usize, usize, usize)> {
    let is_request = |word: &String| word.starts_with("WRITE") || word.starts_with("SEND");
    (line[2] == ">" && is_request(&line[4])).then(|| {
        let bytes = line.windows(2).find(|pair| pair[1] == "B");
        (rank(&line[1]), rank(&line[3]), bytes.map_or(0, |pair| pair[0].parse().unwrap()))
    })
}

#[test]
fn a_large_all_reduce_sends_within_5_percent_of_the_least_possible() {
    for (ranks, bytes) in [(2, 600_008), (3, 500_000), (5, 100_008), (8, 32_768), (17, 100_000)] {
        let mut sent = vec![0; ranks];
        for (from, _, bytes) in all_reduce(ranks, bytes).iter().filter_map(|line| packets(line)) {
            sent[from] += bytes;
        }
        let least = (2 * (ranks - 1) * bytes / ranks) as f64;
        let is_near = |sent: &usize| (*sent as f64 / least - 1.0).abs() < 0.05;
        assert!(sent.iter().all(is_near), "{sent:?} against {least}");
    }
}

/// The longest chain of messages, each of which was sent after its sender had polled the one before.
fn rounds(lines: &[Vec<String>]) -> u32 {
    let number = |line: &[String], key| {
        line.iter().find_map(|word| word.strip_prefix(key)).map(str::to_owned).unwrap()
    };
    let mut depths = BTreeMap::<usize, u32>::new();
    let mut under_way = BTreeMap::<String, VecDeque<u32>>::new();
    let mut posted = BTreeMap::<(usize, usize), VecDeque<u32>>::new();
    for line in lines {
        let is_receive = line[2] == "poll_cq" && line[3].starts_with("RECV");
        if line[2] == "post_send" && line[3].starts_with("WRITE") {
            let target = line.iter().find_map(|word| word.split_once(":mr")).unwrap().0;
            let (from, to) = (rank(&line[1]), rank(target));
            posted.entry((from, to)).or_default().push_back(depths.get(&from).unwrap_or(&0) + 1);
        } else if let Some((from, to, bytes)) = packets(line) {
            // A credit carries nothing, and no message of so short a call waits for one.
            let depth = match bytes {
                0 => 0,
                _ => posted.get_mut(&(from, to)).unwrap().pop_front().unwrap(),
            };
            under_way.entry(number(line, "dqp=")).or_default().push_back(depth);
        } else if is_receive {
            let depth = under_way.get_mut(&number(line, "qp=")).unwrap().pop_front().unwrap();
            let own = depths.entry(rank(&line[1])).or_default();
            *own = depth.max(*own);
        }
    }
    depths.into_values().max().unwrap()
}

/// Up a tree and down to agree on the call, and again for its data.
#[test]
fn a_small_all_reduce_takes_at_most_4_log_n_rounds() {
    for ranks in [2_usize, 3, 8, 17, 64, 128] {
        let (rounds, height) = (rounds(&all_reduce(ranks, 8)), ranks.ilog2());
        assert!((2 * height..=4 * height).contains(&rounds), "{rounds} rounds for {ranks} ranks");
    }
}

#[test]
fn the_ring_is_connected_only_for_a_large_call() {
    let connected = |lines: &[Vec<String>]| {
        lines.iter().filter(|line| line[2] == "state" && line[3] == "RTS").count()
    };
    let destroyed =
        |lines: &[Vec<String>]| lines.iter().filter(|line| line[2] == "destroy_qp").count();
    let (small, large) = (all_reduce(11, 20_000), all_reduce(11, 50_000));
    assert_eq!((connected(&small), destroyed(&small)), (0, 2 * 10));
    assert_eq!((connected(&large), destroyed(&large)), (2 * 11, 2 * 10 + 2 * 11));

    let ends = small.iter().filter_map(|line| packets(line)).map(|(a, b, _)| (a.min(b), a.max(b)));
    let tree = (1..11_usize).map(|rank| (rank & (rank - 1), rank));
    assert_eq!(BTreeSet::from_iter(ends), tree.collect());
}

#[test]
fn a_clique_of_256_hosts_works_with_the_checker_on() {
    results(&mut World::new(1), 256, |_, mut it| (0..3).try_for_each(|_| sum(&mut it, 800)));
}

#[test]
#[ignore = "takes minutes in a debug build"]
fn a_ring_of_256_hosts_works_with_the_checker_on() {
    results(&mut World::new(1), 256, |_, mut it| sum(&mut it, 1 << 20));
}
