//! The simulator beside its peers, and beside `memcpy`. `docs/performance.md` has the targets.
//!
//! Each `exchange` builds a world of two hosts, plays round trips of 64 bytes in it, and tears it
//! down. It gives the time of the round trips alone.

mod long_write;
#[cfg(madsim)]
mod on_madsim;
mod on_muslin;
mod on_turmoil;

use std::time::Duration;

use criterion::Criterion;

const ROUNDS_IN_A_WORLD: u64 = 10;

type Exchange = fn(u64) -> Duration;

const PEERS: &[(&str, Exchange)] = &[
    ("turmoil", on_turmoil::exchange),
    #[cfg(madsim)]
    ("madsim", on_madsim::exchange),
];

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let unchecked: Exchange = |rounds| on_muslin::exchange(rounds, false);
    let checked: Exchange = |rounds| on_muslin::exchange(rounds, true);

    let mut group = criterion.benchmark_group("ping_pong");
    for (name, exchange) in [("muslin", unchecked), ("muslin_checked", checked)].iter().chain(PEERS)
    {
        group.bench_function(*name, |bencher| bencher.iter_custom(exchange));
    }
    group.finish();

    let mut group = criterion.benchmark_group("world");
    for (name, exchange) in [("muslin", checked)].iter().chain(PEERS) {
        group.bench_function(*name, |bencher| bencher.iter(|| exchange(ROUNDS_IN_A_WORLD)));
    }
    group.finish();

    let mut group = criterion.benchmark_group("write_1mib");
    group.bench_function("muslin", |bencher| bencher.iter_custom(long_write::on_muslin));
    group.bench_function("memcpy", |bencher| bencher.iter_custom(long_write::by_memcpy));
    group.finish();
    criterion.final_summary();
}
