//! What Wireshark makes of a capture. These need `tshark`, and fail without it:
//!
//! `cargo test -p muslin-sim --test traces -- --ignored`

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use muslin_sim::{Fault, Packet};

use crate::pcap::{EVERY_OPCODE, IPV4, LINK_LOCAL, TRANSPORT};
use crate::scenes::{FIRST_PSN, MTU, every_opcode, late_receive, trace, writes};
use crate::transports::{OPCODES, other_transports};

const COMPLAINTS: &str = "_ws.malformed || _ws.expert || !infiniband";
/// Wireshark 4.0's guess at RPC over RDMA reads past the end of a send of 12 bytes or fewer.
const NO_GUESS: [&str; 2] = ["--disable-protocol", "rpcordma"];

struct Capture {
    name: String,
    options: Vec<&'static str>,
}

impl Capture {
    fn new(name: &str, pcap: &[u8], options: &[&'static str]) -> Self {
        let name = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("{name}.pcap"))
            .display()
            .to_string();
        fs::write(&name, pcap).unwrap();
        Self { name, options: options.to_vec() }
    }

    /// A line for each frame that passes `filter`, with a space between its `fields`.
    fn read(&self, filter: &str, fields: &[&str]) -> Vec<String> {
        let output = Command::new("tshark")
            .args([
                "-n",
                "-r",
                &self.name,
                "-Y",
                filter,
                "-T",
                "fields",
                "-E",
                "separator=/s",
                "-E",
                "occurrence=f",
            ])
            .args(["-o", "ip.check_checksum:TRUE", "-o", "udp.ignore_ipv6_zero_checksum:TRUE"])
            .args(&self.options)
            .args(fields.iter().flat_map(|field| ["-e", field]))
            .output()
            .expect("tshark is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
    }

    fn complaints(&self) -> Vec<String> {
        self.read(COMPLAINTS, &["frame.number", "_ws.expert.message"])
    }
}

#[test]
#[ignore = "needs tshark"]
fn every_opcode_is_dissected_as_it_was_sent() {
    let sent =
        EVERY_OPCODE.map(|(opcode, step)| format!("{opcode} {}", (FIRST_PSN + step) % (1 << 24)));
    for (gid_index, from_a) in
        [(IPV4, "ip.src == 10.0.0.1"), (LINK_LOCAL, "ipv6.src == fe80::ff:fe00:1")]
    {
        for (short, options) in [(13, &[][..]), (0, &NO_GUESS), (5, &NO_GUESS)] {
            let pcap = trace(every_opcode(gid_index, short), []).pcap();
            let capture = Capture::new(&format!("opcodes-{gid_index}-{short}"), &pcap, options);
            assert_eq!(capture.complaints(), [""; 0], "{}", capture.name);
            assert_eq!(
                capture.read("frame", &["infiniband.bth.opcode", "infiniband.bth.psn"]),
                sent
            );
            assert_eq!(capture.read(from_a, &["eth.src"]), ["02:00:00:00:00:01"; 22]);
        }
    }
}

#[test]
#[ignore = "needs tshark"]
fn extension_headers_hold_what_was_posted() {
    let capture = Capture::new("extensions", &trace(every_opcode(IPV4, 13), []).pcap(), &[]);
    let values = |field| capture.read(field, &[field]);
    assert_eq!(values("infiniband.immdt"), ["01020304", "05060708", "01020304", "05060708"]);
    assert_eq!(
        values("infiniband.reth.dmalen"),
        ["13", "13", "13", "2560", "2560", "2560", "0", "8"]
    );
    assert_eq!(values("infiniband.atomiceth.swapdt"), ["5", "9"]);
    assert_eq!(values("infiniband.atomiceth.cmpdt"), ["0", "5"]);
    assert_eq!(values("infiniband.atomicacketh.origremdt"), ["0", "5"]);
    assert_eq!(values("infiniband.aeth.syndrome.error_code"), ["2"], "a remote access error");
}

#[test]
#[ignore = "needs tshark"]
fn the_other_transports_are_dissected() {
    let capture = Capture::new("transports", &trace(other_transports(), []).pcap(), &[]);
    assert_eq!(capture.complaints(), [""; 0], "{}", capture.name);
    let opcodes = capture.read("!infiniband.aeth", &["infiniband.bth.opcode"]);
    assert_eq!(opcodes, OPCODES.map(|opcode| opcode.to_string()));
    let values = |field| capture.read(field, &[field]);
    assert_eq!(values("infiniband.deth.q_key"), ["0x0000000011111111"; 2]);
    assert_eq!(values("infiniband.deth.srcqp"), ["0x00000102"; 2]);
    assert_eq!(values("infiniband.ieth"), ["00020201", "00020301"]);
    assert_eq!(values("infiniband.immdt"), [1, 2, 1, 2, 3].map(|word| format!("{word:08}")));
}

#[test]
#[ignore = "needs tshark"]
fn refusals_are_dissected() {
    let gap =
        Capture::new("gap", &trace(writes(1, 3 * MTU), [Fault::drop(Packet::write())]).pcap(), &[]);
    let code = "infiniband.aeth.syndrome.error_code";
    assert_eq!(gap.read(code, &[code, "infiniband.bth.psn"]), ["0 100"], "a sequence error");

    let not_ready = Capture::new(
        "not-ready",
        &trace(late_receive(Some(Duration::from_micros(100))), []).pcap(),
        &[],
    );
    let timer = "infiniband.aeth.syndrome.timer";
    assert_eq!(not_ready.read(timer, &[timer]), ["12"]);
    assert_eq!([gap.complaints(), not_ready.complaints()].concat(), [""; 0]);
}

#[test]
#[ignore = "needs tshark"]
fn a_damaged_frame_is_noticed() {
    let mut pcap = trace(writes(1, 0), []).pcap();
    assert_eq!(Capture::new("whole", &pcap, &[]).complaints(), [""; 0]);
    // The write becomes an atomic, whose header is longer than what is left of the frame.
    pcap[24 + 16 + TRANSPORT] = 0x13;
    assert_eq!(
        Capture::new("damaged", &pcap, &[]).complaints(),
        ["1 Malformed Packet (Exception occurred)"]
    );
}
