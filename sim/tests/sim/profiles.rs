//! Profiles as people write them.

use muslin::prelude::*;
use muslin_sim::{Profile, World};

fn parse(keys: &str) -> Result<Profile, String> {
    format!("version = 1\n{keys}").parse::<Profile>().map_err(|error| error.to_string())
}

#[test]
fn a_device_reports_the_keys_given_and_its_bases_others() {
    let keys = "base = 'rxe'\n[device]\nname = 'nic7'\n[limits]\nmax_sge = 3\nactive_mtu = 512";
    let mut world = World::with_profile(0, parse(keys).unwrap());
    world.host("a", |host| {
        let context = host.open_device("nic7").unwrap();
        let device = context.query_device().unwrap();
        assert_eq!((device.max_sge, device.max_cqe, device.vendor_id), (3, 32767, 0xffffff));
        assert_eq!(context.query_port(1).unwrap().active_mtu.bytes(), 512);
    });
    world.run().unwrap();
}

#[test]
fn a_profile_prints_as_a_file_that_gives_it_back() {
    for name in Profile::NAMES {
        let text = Profile::named(name).unwrap().to_string();
        assert_eq!(text.parse::<Profile>().unwrap().to_string(), text);
    }
    assert_eq!(parse("").unwrap().to_string(), Profile::strict().to_string());
}

#[test]
fn each_mistake_is_named_with_its_key_and_line() {
    for (keys, words) in [
        ("[limits]\nmax_seg = 1", ["line 3", "unknown field `max_seg`"]),
        ("[limit]", ["line 2", "unknown field `limit`"]),
        ("[limits]\nmax_sge = 0", ["line 3", "`max_sge` is 0, but must be at least 1"]),
        (
            "[limits]\nmax_cqe = 0xffffffff",
            ["line 3", "`max_cqe` is 4294967295, but must be at most"],
        ),
        ("[limits]\nmax_qp = -1", ["line 3", "max_qp = -1"]),
        ("[limits]\nmax_mtu = 1500", ["line 3", "an MTU is 256"]),
        ("[limits]\nmax_mtu = 1024", ["line 3", "`active_mtu` is 4096, which is over `max_mtu`"]),
        ("[choices]\nlate_placement = 'yes'", ["line 3", "expected a boolean"]),
        ("[device]\nname = ''", ["line 3", "a device's name"]),
        ("base = 'mlx5'", ["line 2", "one of strict, typical, rxe"]),
    ] {
        let error = parse(keys).unwrap_err();
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
    for (text, words) in [("", "needs `version = 1`"), ("version = 2\nnew = 1", "reads only 1")] {
        assert!(text.parse::<Profile>().unwrap_err().to_string().contains(words));
    }
}

#[test]
fn the_manual_has_every_key() {
    let manual = include_str!("../../../docs/profiles.md");
    let text = Profile::strict().to_string();
    for (key, _) in text.lines().filter_map(|line| line.split_once(" = ")) {
        assert!(manual.contains(&format!("`{key}`")), "docs/profiles.md lacks `{key}`");
    }
}
