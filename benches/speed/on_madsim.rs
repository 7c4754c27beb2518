//! The exchange over madsim's UDP.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use madsim::net::UdpSocket;
use madsim::runtime::Runtime;

use muslin_benches::MESSAGE;

pub(crate) fn exchange(rounds: u64) -> Duration {
    let runtime = Runtime::new();
    let [server, client] = [1, 2].map(|host| SocketAddr::from(([10, 0, 0, host], 1)));
    runtime.create_node().ip(server.ip()).build().spawn(async move {
        let socket = UdpSocket::bind(server).await.unwrap();
        let mut buffer = [0; MESSAGE.len()];
        loop {
            let (_, client) = socket.recv_from(&mut buffer).await.unwrap();
            socket.send_to(client, &buffer).await.unwrap();
        }
    });
    let finished = runtime.create_node().ip(client.ip()).build().spawn(async move {
        let socket = UdpSocket::bind(client).await.unwrap();
        // The server must have bound its port.
        madsim::time::sleep(Duration::from_secs(1)).await;
        let mut buffer = [0; MESSAGE.len()];
        for _ in 0..rounds {
            socket.send_to(server, &MESSAGE).await.unwrap();
            socket.recv_from(&mut buffer).await.unwrap();
        }
        assert_eq!(buffer, MESSAGE);
    });
    // Inside the runtime, madsim makes `Instant` virtual.
    let start = Instant::now();
    runtime.block_on(finished).unwrap();
    start.elapsed()
}
