//! `muslin clique-id`.

use muslin_protocols::collective::CliqueId;

use crate::{exits, muslin, refuses};

#[test]
fn each_id_is_new() {
    let id = || exits(0, &mut muslin("clique-id node0:7471")).stdout.parse::<CliqueId>().unwrap();
    assert_ne!(id(), id());
}

#[test]
fn a_bad_address_is_refused() {
    for address in ["node0", "node0:0", "node0:65536", ":7471"] {
        refuses(muslin("clique-id").arg(address), "is not host:port");
    }
    refuses(muslin("clique-id").arg("n".repeat(90) + ":7471"), "is longer");
}
