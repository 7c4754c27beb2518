//! A key-value store whose gets are RDMA reads, which never wake the server.
//!
//! ```text
//! kv sim                      a server and two clients, on simulated hosts
//! kv serve ADDRESS CLIENTS    the server, on a real device, until that many clients have left
//! kv exercise ADDRESS NAME    a client that puts, gets and checks, on a real device
//! ```
//!
//! The last two need `--features verbs`. A slot may change while it is read, so each has a
//! checksum, and a client reads a torn one again.

mod client;
mod link;
mod server;
mod slot;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use muslin::Backend;

use client::Client;
use server::serve;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUNDS: u8 = 50;

/// Reads back a key of its own, and fights the other clients over a shared one.
fn exercise<B: Backend>(host: &B, address: &str, name: &str) -> Outcome {
    let mut client = Client::connect(host, address)?;
    for round in 0..ROUNDS {
        let value = vec![round; 8000];
        client.put(name.as_bytes(), &value)?;
        if client.get(name.as_bytes())?.as_ref() != Some(&value) {
            return Err("a get differs from the put before it".into());
        }
        client.put(b"shared", &value)?;
        let shared = client.get(b"shared")?.ok_or("the shared key is gone")?;
        if shared.iter().any(|&byte| byte != shared[0]) {
            return Err("a get gave parts of two values".into());
        }
    }
    println!("{name}: {ROUNDS} rounds of puts and gets were right");
    Ok(())
}

fn simulate() -> Outcome {
    let mut world = muslin_sim::World::new(1);
    let server = world.host("server", |host| serve(&host, "server:7471", 2));
    let clients =
        ["a", "b"].map(|name| world.host(name, move |host| exercise(&host, "server:7471", name)));
    world.run()?;
    for client in clients {
        client.join()??;
    }
    server.join()?
}

fn run(arguments: &[&str]) -> Option<Outcome> {
    Some(match *arguments {
        ["sim"] => simulate(),
        #[cfg(feature = "verbs")]
        ["serve", address, clients] => {
            serve(&muslin_real::RealHost::new(), address, clients.parse().ok()?)
        }
        #[cfg(feature = "verbs")]
        ["exercise", address, name] => exercise(&muslin_real::RealHost::new(), address, name),
        _ => return None,
    })
}

fn main() -> ExitCode {
    let arguments: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Some(Ok(())) => ExitCode::SUCCESS,
        Some(Err(error)) => {
            eprintln!("kv: {error}");
            ExitCode::FAILURE
        }
        None => {
            eprintln!("usage: kv sim | serve ADDRESS CLIENTS | exercise ADDRESS NAME");
            eprintln!("serve and exercise need a build with --features verbs");
            ExitCode::from(2)
        }
    }
}
