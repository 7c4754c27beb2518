//! The out-of-band network, over loopback.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::thread;
use std::time::Duration;

use muslin::MESSAGE_LENGTH_MAX;
use muslin::log::Level;
use muslin::prelude::*;
use muslin_real::RealHost;
use rustix::net::{self, AddressFamily, SocketAddrV4, SocketType};

type Connection = <RealHost as Host>::Connection;

const MOMENT: Duration = Duration::from_millis(30);

fn pair() -> (Connection, Connection) {
    let host = RealHost::new();
    let listener = host.listen("127.0.0.1:0").unwrap();
    (host.dial(&listener.address(), Duration::MAX).unwrap(), listener.accept().unwrap())
}

fn pair_with_a_plain_socket() -> (TcpStream, Connection) {
    let listener = RealHost::new().listen("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.address()).unwrap(), listener.accept().unwrap())
}

/// A port that is ours, and that refuses connections until its socket listens.
fn refusing_port() -> (OwnedFd, String) {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&socket, &SocketAddrV4::new([127, 0, 0, 1].into(), 0)).unwrap();
    let address = SocketAddrV4::try_from(net::getsockname(&socket).unwrap()).unwrap();
    (socket, address.to_string())
}

#[test]
fn messages_keep_their_bounds_and_outlast_their_sender() {
    let (near, far) = pair();
    let messages: [&[u8]; 3] = [b"one", b"", b"three"];
    messages.iter().for_each(|message| near.send(message).unwrap());
    drop(near);
    messages.iter().for_each(|message| assert_eq!(far.receive().unwrap(), *message));
    assert_eq!(far.receive().unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_peer_that_closes_with_a_message_unread_has_still_just_closed() {
    let (plain, connection) = pair_with_a_plain_socket();
    connection.send(b"never read").unwrap();
    plain.peek(&mut [0]).unwrap();
    drop(plain);
    assert_eq!(connection.receive().unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_timeout_at_any_byte_loses_nothing() {
    let (mut plain, connection) = pair_with_a_plain_socket();
    for byte in [0, 0, 0, 2, b'h', b'i'] {
        assert_eq!(connection.receive_timeout(MOMENT).unwrap_err().kind(), ErrorKind::TimedOut);
        plain.write_all(&[byte]).unwrap();
    }
    assert_eq!(connection.receive().unwrap(), b"hi");
}

#[test]
fn half_a_message_is_not_a_message() {
    let (mut plain, connection) = pair_with_a_plain_socket();
    plain.write_all(&[0, 0, 0, 2, b'h']).unwrap();
    drop(plain);
    assert_eq!(connection.receive().unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn an_oversize_length_is_refused_without_its_body_and_for_good() {
    let (mut plain, connection) = pair_with_a_plain_socket();
    plain.write_all(b"GET \0\0\0\0").unwrap();
    for _ in 0..2 {
        assert_eq!(connection.receive().unwrap_err().kind(), ErrorKind::InvalidData);
    }
}

#[test]
fn an_oversize_message_is_not_sent() {
    let (near, far) = pair();
    let error = near.send(&vec![0; MESSAGE_LENGTH_MAX + 1]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    near.send(b"next").unwrap();
    assert_eq!(far.receive().unwrap(), b"next");
}

#[test]
fn each_end_can_send_and_receive_from_several_threads_at_once() {
    let (near, far) = pair();
    thread::scope(|scope| {
        for end in [&near, &far] {
            for fill in [1, 2] {
                scope.spawn(move || end.send(&vec![fill; MESSAGE_LENGTH_MAX]).unwrap());
                scope.spawn(move || {
                    let message = end.receive().unwrap();
                    assert!(message == vec![message[0]; MESSAGE_LENGTH_MAX]);
                });
            }
        }
    });
}

#[test]
fn a_receiver_that_waits_for_ever_does_not_hold_up_another() {
    let (near, far) = pair();
    thread::scope(|scope| {
        let patient = scope.spawn(|| far.receive().unwrap());
        thread::sleep(MOMENT);
        assert_eq!(far.receive_timeout(MOMENT).unwrap_err().kind(), ErrorKind::TimedOut);
        near.send(b"at last").unwrap();
        assert_eq!(patient.join().unwrap(), b"at last");
    });
}

#[test]
fn an_accept_times_out() {
    let listener = RealHost::new().listen("127.0.0.1:0").unwrap();
    for timeout in [Duration::ZERO, MOMENT] {
        assert_eq!(listener.accept_timeout(timeout).unwrap_err().kind(), ErrorKind::TimedOut);
    }
}

#[test]
fn a_dial_waits_for_a_late_listener() {
    let (socket, address) = refusing_port();
    let dialler = thread::spawn(move || RealHost::new().dial(&address, Duration::MAX));
    thread::sleep(MOMENT);
    net::listen(&socket, 1).unwrap();
    dialler.join().unwrap().unwrap();
}

#[test]
fn a_dial_gives_up_after_its_timeout_and_logs_once_at_the_caller() {
    let host = RealHost::new();
    let capture = host.log().capture(Level::Error);
    let (_socket, address) = refusing_port();
    let start = host.now();
    let (error, line) = (host.dial(&address, MOMENT).unwrap_err(), line!());
    assert!(host.now() - start >= MOMENT);
    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
    let text = capture.text();
    assert_eq!(text.lines().count(), 1);
    assert!(text.contains(&format!("network.rs:{line}")) && text.contains(&address), "{text}");
}

#[test]
fn a_bad_or_taken_address_is_an_error() {
    let host = RealHost::new();
    let capture = host.log().capture(Level::Error);
    let listener = host.listen("127.0.0.1:0").unwrap();
    assert_eq!(host.listen(&listener.address()).unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(host.listen("no port").unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(host.dial("no port", Duration::MAX).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(capture.text().lines().count(), 3);
}
