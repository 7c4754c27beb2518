//! One 64-byte round trip between two simulated hosts: muslin's send and receive, and its peers' UDP.
//!
//! Each function runs `rounds` of them in one world, and times only the rounds.

#[cfg(madsim)]
mod on_madsim;
mod on_muslin;
mod on_turmoil;

use criterion::Criterion;

const MESSAGE: [u8; 64] = [7; 64];

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("ping_pong");
    for (name, checked) in [("muslin", false), ("muslin_checked", true)] {
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|rounds| on_muslin::run(rounds, checked));
        });
    }
    group.bench_function("turmoil", |bencher| bencher.iter_custom(on_turmoil::run));
    #[cfg(madsim)]
    group.bench_function("madsim", |bencher| bencher.iter_custom(on_madsim::run));
    group.finish();
    criterion.final_summary();
}
