//! The bytes of a capture. The layouts are those of Linux's `rxe_hdr.h` and `rxe_icrc.c`.

use muslin_sim::{Fault, Packet};

use crate::scenes::{every_opcode, trace, writes};
use crate::transports::{OPCODES, other_transports};

pub(crate) const LINK_LOCAL: u8 = 0;
pub(crate) const IPV4: u8 = 1;
const ETHERNET: usize = 14;
/// Where the base transport header starts in an IPv4 frame.
pub(crate) const TRANSPORT: usize = ETHERNET + 20 + 8;

/// The opcode and the distance from the first sequence number of each packet of `every_opcode`.
#[rustfmt::skip]
pub(crate) const EVERY_OPCODE: [(u8, u32); 38] = [
    (0x04, 0), (0x11, 0),
    (0x05, 1), (0x11, 1),
    (0x0a, 2), (0x11, 2),
    (0x0b, 3), (0x11, 3),
    (0x0c, 4), (0x10, 4),
    (0x00, 5), (0x01, 6), (0x02, 7), (0x11, 7),
    (0x00, 8), (0x01, 9), (0x03, 10), (0x11, 10),
    (0x06, 11), (0x07, 12), (0x08, 13), (0x11, 13),
    (0x06, 14), (0x07, 15), (0x09, 16), (0x11, 16),
    (0x0c, 17), (0x0d, 17), (0x0e, 18), (0x0f, 19),
    (0x14, 20), (0x12, 20),
    (0x13, 21), (0x12, 21),
    (0x0a, 22), (0x11, 22),
    (0x0a, 23), (0x11, 23),
];

/// Each frame, and its time in nanoseconds.
fn frames(pcap: &[u8]) -> Vec<(u64, Vec<u8>)> {
    let word = |at: usize| u32::from_le_bytes(pcap[at..at + 4].try_into().unwrap());
    assert_eq!((word(0), word(20)), (0xa1b2_3c4d, 1), "nanoseconds, and Ethernet");
    let (mut frames, mut at) = (Vec::new(), 24);
    while at < pcap.len() {
        let (time, end) = (
            u64::from(word(at)) * 1_000_000_000 + u64::from(word(at + 4)),
            at + 16 + word(at + 8) as usize,
        );
        frames.push((time, pcap[at + 16..end].to_vec()));
        at = end;
    }
    frames
}

fn frames_of_every_opcode(gid_index: u8) -> Vec<Vec<u8>> {
    frames(&trace(every_opcode(gid_index, 5), []).pcap())
        .into_iter()
        .map(|(_, frame)| frame)
        .collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn crc32(bytes: impl Iterator<Item = u8>) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    !bytes.fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

#[test]
fn each_opcode_has_its_extension_headers_and_padding() {
    let frames = frames_of_every_opcode(IPV4);
    let opcodes: Vec<_> = frames.iter().map(|frame| frame[TRANSPORT]).collect();
    assert_eq!(opcodes, EVERY_OPCODE.map(|(opcode, _)| opcode));

    let transport = |index: usize| hex(&frames[index][TRANSPORT..frames[index].len() - 4]);
    let (to_b, to_a) = (&transport(0)[8..16], &transport(1)[8..16]);
    let (place, word) = (&transport(4)[24..48], &transport(30)[24..48]);
    let payload = "7878787878 000000";
    for (index, expected) in [
        (0, format!("04 b0 ffff {to_b} 80fffffe {payload}")),
        (1, format!("11 00 ffff {to_a} 00fffffe 1f000001")),
        (2, format!("05 30 ffff {to_b} 80ffffff 01020304 {payload}")),
        (4, format!("0a 30 ffff {to_b} 80000000 {place} 00000005 {payload}")),
        (6, format!("0b 30 ffff {to_b} 80000001 {place} 00000005 05060708 {payload}")),
        (8, format!("0c 00 ffff {to_b} 80000002 {place} 00000005")),
        (9, format!("10 30 ffff {to_a} 00000002 1f000005 {payload}")),
        (18, format!("06 00 ffff {to_b} 00000009 {place} 00000a00 {}", "78".repeat(1024))),
        (28, format!("0e 00 ffff {to_a} 00000010 {}", "78".repeat(1024))),
        (30, format!("14 00 ffff {to_b} 80000012 {word} 0000000000000005 0000000000000000")),
        (32, format!("13 00 ffff {to_b} 80000013 {word} 0000000000000009 0000000000000005")),
        (33, format!("12 00 ffff {to_a} 00000013 1f00000c 0000000000000005")),
        (37, format!("11 00 ffff {to_a} 00000015 6200000d")),
    ] {
        assert_eq!(transport(index), expected.replace(' ', ""), "frame {index}");
    }
}

#[test]
fn every_frame_ends_in_its_invariant_checksum() {
    assert_eq!(crc32("123456789".bytes()), 0xcbf4_3926, "the check value of CRC-32");
    // The bits that count as ones, from the IP header to the transport header's fifth byte.
    let ipv4 = "00ff000000000000ff00ffff".to_owned() + &"00".repeat(8);
    let ipv6 = "0fffffff000000ff".to_owned() + &"00".repeat(32);
    for (gid_index, mask) in [(IPV4, ipv4), (LINK_LOCAL, ipv6)] {
        let mask = mask + "000000000000ffff" + "00000000ff";
        let ones = |at: usize| {
            mask.get(2 * at..2 * at + 2).map_or(0, |byte| u8::from_str_radix(byte, 16).unwrap())
        };
        for frame in frames_of_every_opcode(gid_index) {
            let (covered, icrc) = frame[ETHERNET..].split_last_chunk().unwrap();
            let masked = covered.iter().enumerate().map(|(at, byte)| byte | ones(at));
            assert_eq!(u32::from_le_bytes(*icrc), crc32([0xff; 8].into_iter().chain(masked)));
        }
    }
}

#[test]
fn a_lost_packet_is_captured_and_resent_after_the_timeout() {
    let frames = frames(&trace(writes(1, 64), [Fault::drop(Packet::write())]).pcap());
    let [(sent, first), (resent, second), _ack] = &frames[..] else { panic!("{frames:?}") };
    assert_eq!(first, second);
    // Timeout 14 is 4.096 µs × 2^14, and a device may take four times as long.
    assert!((4096 << 14..4096 << 16).contains(&(resent - sent)));
}

#[test]
fn the_other_transports_have_their_opcodes_and_headers() {
    let capture = frames(&trace(other_transports(), []).pcap());
    let transport = capture.iter().map(|(_, frame)| &frame[TRANSPORT..]);
    let requests: Vec<_> = transport.filter(|packet| packet[0] != 0x11).collect();
    assert_eq!(requests.iter().map(|packet| packet[0]).collect::<Vec<_>>(), OPCODES);
    assert!(requests[..18].iter().all(|packet| packet[8] == 0), "none asks for an ACK");
    assert_eq!(
        requests[17][12..24],
        [0x11, 0x11, 0x11, 0x11, 0, 0, 1, 2, 0, 0, 0, 3],
        "DETH, ImmDt"
    );
    assert_eq!(requests[18][12..16], [0, 2, 2, 1], "IETH");
}
